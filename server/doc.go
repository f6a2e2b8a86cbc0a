// Package server serves a journal of any machine over HTTP: inputs with idempotency keys, events
// in pages and as a stream, history, the status, snapshots, cursors, probes, an OpenAPI
// description and a console. docs/http.md describes the routes and their limits.
//
// With the zero [Service], only operators may use it. A machine's own Service says what
// accounts may submit and see, and adds routes that read the machine. A program that uses
// package cli gets all of this as its command serve, along with TLS, metrics and Kafka.
//
// Inputs go straight to the journal. Everything else is arranged so that readers cannot slow
// them: one goroutine follows the event log into memory for all of them, few at a time read
// files or look at the machine, and none holds a turn while it waits for a client.
package server

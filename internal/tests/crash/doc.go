// Package crash tests that no crash, power cut or failed disk operation takes back what a journal
// has told its users. It runs the public API on the simulated disk of package simfs, stops it
// before each operation, recovers, and audits the result. It also leaves out each sync in turn,
// to show that the audit would notice.
package crash

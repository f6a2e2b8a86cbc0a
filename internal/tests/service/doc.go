// Package service tests what makes a journal a service: idempotency keys, timers, and going on after
// an input has made the machine panic.
package service

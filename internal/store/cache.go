package store

// A Cache is what a long-lived reader remembers of one log between calls. The zero value is
// ready, and safe for concurrent use.
type Cache struct{}

// Package replica tests, through the public API, that a bucket holds the whole journal: the tail,
// resuming, one writer at a time, and readers of a bucket.
package replica

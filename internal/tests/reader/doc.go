// Package reader tests the finer points of reading a journal: look-ups by seq and by time, the
// status, what each read costs, and journals that are damaged or replaced under a reader.
package reader

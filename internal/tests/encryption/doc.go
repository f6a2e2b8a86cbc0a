// Package encryption tests that nothing leaves an encrypted journal in the clear, and that all of it can be read again.
package encryption

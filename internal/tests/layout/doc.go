// Package layout tests the rules of docs/architecture.md: which package may import which, and
// which types a public package may show.
package layout

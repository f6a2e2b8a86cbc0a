// Package damage tests that a flipped bit or a cut at any byte of any of a journal's files is
// either reported or harmless, that no reader gives a wrong record, and that a repair restores
// the journal.
package damage

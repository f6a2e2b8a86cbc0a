// Package admin tests an operator's work on a journal's folder: repair, rebuilding snapshots,
// restore, and telling a backup from a journal in use.
package admin

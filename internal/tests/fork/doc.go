// Package fork tests a journal's identity: the new id of a backup that is written to, the
// lineage, and the checkpoints by which readers learn of a fork.
package fork

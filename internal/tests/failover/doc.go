// Package failover holds the simulator's tests of a journal that has a bucket: the loss of the
// whole disk, crashes, two writers, and replies that are lost, late or wrong. It has no code
// outside its tests.
package failover

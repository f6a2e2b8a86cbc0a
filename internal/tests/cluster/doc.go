// Package cluster tests whole nodes on simulated disks, a simulated network and a simulated clock: a seeded
// run with random faults, and a directed test for each fault that Raft's other users have met.
package cluster

// Package member tests the bucket's work in a cluster without consensus: copies of one folder are given
// the same inputs, and each test says which of them leads.
package member

// Package past tests archived snapshots, and what they are for: the state at any moment, and the replay check
// in ranges.
package past

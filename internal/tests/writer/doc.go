// Package writer tests how an open journal behaves when things go wrong around it: recovery at
// Open, the order of its fsyncs, its background work, its ownership of the folder, and machines
// that misbehave.
package writer

package serve

import (
	"cmp"
	"log/slog"

	"github.com/daybook/daybook/internal/command"
	"github.com/daybook/daybook/server"
)

// The file descriptors that connections must leave to the rest of the process.
const (
	// baseDescriptors covers the journal's folders and segments, the archiver, the bucket,
	// the few requests that read history or the status at once, and the files of a reload.
	baseDescriptors = 48
	// Each kept snapshot can be open for the status, the metrics and the archiver at once.
	descriptorsPerSnapshot = 3
	usualSnapshots         = 3
	// kafkaDescriptors covers two connections to each of 32 brokers.
	kafkaDescriptors = 64
	// nodeDescriptors covers six connections with each of eight peers, the files that they read, and the Raft log.
	nodeDescriptors = 128

	minConnections = 8
)

// connectionLimit returns how many connections may be open without taking a descriptor that
// the journal needs. A quarter of the limit is kept back if that is more than the estimate.
func connectionLimit(keepSnapshots int, publishes, isNode bool, log *slog.Logger) (int, error) {
	limit, open := descriptorLimit()
	needed := open + baseDescriptors + descriptorsPerSnapshot*min(cmp.Or(keepSnapshots, usualSnapshots), limit)
	if publishes {
		needed += kafkaDescriptors
	}
	if isNode {
		needed += nodeDescriptors
	}
	connections := min(limit-max(needed, limit/4), server.MaxConnections)
	if connections < minConnections {
		return 0, command.Advise(
			command.Usagef("this process may open %d files, and the server needs at least %d", limit, needed+minConnections),
			"Raise the limit with `ulimit -n`, or with LimitNOFILE under systemd.")
	}
	if connections < server.MaxConnections {
		log.Info("the limit on open files lowers the limit on connections", "open_files", limit, "connections", connections)
	}
	return connections, nil
}

package server

import "time"

// Limits on what one request may bring or ask for. docs/http.md states all of this file.
const (
	maxHeaderBytes = 16 << 10
	// maxBodyBytes bounds the body of a route from [HandleInputs]. The server's own routes also
	// take what the journal's largest input needs.
	maxBodyBytes = 4 << 20
	maxBatch     = 10_000
	maxKeyBytes  = 255
	// maxPage bounds the events in a page. It also ends once their data has maxPageBytes.
	maxPage      = 10_000
	maxPageBytes = 4 << 20
	// maxScan bounds the events that are looked at to fill one page for an account.
	maxScan = 100_000
	// maxListed bounds the segments that a status lists.
	maxListed = 100_000
)

// Limits on all requests together. One account gets at most half of each quota.
const (
	// MaxConnections is the usual value of [Options.MaxConnections].
	MaxConnections = 4096
	// maxStreams is lowered to half of the connections if there are few.
	maxStreams = 256
	// maxSharing bounds the HTTP/2 requests, other than inputs, beyond one for each connection.
	maxSharing = 1024
	// maxWaiting bounds the inputs that are being parsed, or wait for their answers.
	maxWaiting = 1 << 16
	// maxBuffered bounds the bytes of the bodies that are being received, and apart
	// from those, of the answers that are being sent. Small ones are not counted.
	maxBuffered = 32 << 20
	smallBytes  = 16 << 10

	// Of the readers of the log's files, each of which takes several MiB and a core, so
	// many run at once. So many streams hold a page from them.
	maxDecoders   = 2
	maxCatchingUp = 4
	// maxReplayers bounds the machines of a past moment, each of which may be as large as the live one.
	maxReplayers = 1
	// maxViewers bounds the readers of the machine that are waiting for their moment.
	maxViewers = 4
	// maxPagers bounds the pages of events that are being made from memory.
	maxPagers = 2
	// maxCursorWriters bounds the requests that change a cursor, each of which opens files.
	maxCursorWriters = 2
	// maxRepeaters bounds the repeats and the look-ups of keys that are reading their first answers.
	maxRepeaters = 2
)

// timeouts are a struct so that tests can shorten them.
type timeouts struct {
	// header and request bound the receiving of a request's header, and of all of it.
	header, request time.Duration
	// work bounds the wait for an input to be durable, or for something to be read.
	work time.Duration
	// send bounds the sending of an answer, or of one piece of a stream.
	send time.Duration
	// discard is how long the body of a refused request may go on arriving.
	discard time.Duration
	idle    time.Duration
	// heartbeat is the longest that a stream is silent.
	heartbeat time.Duration
	// lease is how long a stream's client may keep a page of history in memory.
	lease time.Duration
	// stall is how long a client may pause in an answer to inputs that no quota has room for.
	stall time.Duration
	// grace is how long clients get to take their answers at shutdown.
	grace time.Duration
}

var usualTimeouts = timeouts{
	header: 10 * time.Second, request: 30 * time.Second, work: 30 * time.Second, send: 20 * time.Second,
	discard: 2 * time.Second, idle: 2 * time.Minute, heartbeat: 15 * time.Second,
	lease: 250 * time.Millisecond, stall: time.Second, grace: 300 * time.Millisecond,
}

// Package cluster runs one [daybook.Definition] on several hosts, so that the loss of one loses nothing.
//
// Each host calls [Open] with its own name and the same list of peers, and gets a [Node], which is a
// [daybook.Journal]. The nodes elect a leader with Raft. Any node takes an input and passes it to the leader,
// and the answer comes once a majority has synced it. A read on any node sees every input that was answered
// before it began. Without a majority, both give [daybook.ErrNoMajority].
//
// An input that is on its way when the leader fails gets [daybook.ErrUnknownOutcome]. With an idempotency key,
// as from [daybook.Journal.SubmitOnce], the node sends it to the next leader by itself.
//
// Empty folders form a cluster once all the listed peers are up. If one of them holds a journal, that becomes the
// cluster's. A node that has lost its folder is started again as before, and fills it from its peers. Each
// folder stays an ordinary journal for [daybook.OpenReader].
package cluster

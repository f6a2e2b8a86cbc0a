package wal

import "time"

// A log that is kept on several nodes must have the same bytes on each. So with
// [WriterOptions.Replicated], nothing that depends on local timing goes into it: there are no marks, and
// a batch's durable mark is its segment's first seq. The bytes then follow from the records alone, and
// from where each append began. Appending the batches of such a log one by one gives that log again.

// RaftDir is the folder, inside a journal's own, that a node of a cluster keeps its Raft log in.
const RaftDir = "raft"

// durableMark returns the mark for the next batch.
func (w *Writer) durableMark() uint64 {
	if w.opts.Replicated {
		return w.header.First
	}
	return w.durable.Load()
}

// AppendEach is [Writer.Append] for each of some runs of records, with as few writes as can be.
func (w *Writer) AppendEach(runs [][]byte) error {
	w.appending.lock()
	defer w.appending.unlock()
	return w.append(nil, runs...)
}

// CommitEach is [Writer.Commit] for each of some runs of records, with one fsync. It gives batchEnded
// the seq after each batch that it makes.
func (w *Writer) CommitEach(runs [][]byte, batchEnded func(next uint64), beside ...*Writer) (fsync time.Duration, _ error) {
	if err := w.beginCommit(batchEnded, runs...); err != nil {
		return 0, err
	}
	return w.endCommit(beside)
}

// Rotate begins a new segment, with the given branch unless the log has one.
func (w *Writer) Rotate(branch uint32) error {
	w.appending.lock()
	defer w.appending.unlock()
	if err := w.err(); err != nil {
		return err
	}
	if w.header.Branch != 0 {
		branch = w.header.Branch
	}
	return w.fail(w.rotate(branch))
}

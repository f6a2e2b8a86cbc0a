package daybook

import "github.com/daybook/daybook/internal/commit"

// A Pacer keeps inputs from outrunning one reader of events, as the Kafka publisher's does. While the reader
// makes progress and is more than half of [Options.MaxBacklog] behind, inputs are slowed towards its rate.
// A reader that has made none for two seconds slows nothing. A Pacer is for one goroutine at a time.
type Pacer struct {
	name    string
	journal *Journal
	// reached is 0 until the reader has made progress.
	reached uint64
}

// Pacer returns one for the reader called name, which [WriterStatus] shows. It has an effect only if r is
// a [Journal.Reader], and in a cluster only on the leader.
func (r *Reader) Pacer(name string) *Pacer {
	own, _ := r.writer.(ownWriter)
	return &Pacer{name: name, journal: own.journal}
}

// Reached says that the reader is done with every event up to seq. Call it several times a second.
func (p *Pacer) Reached(seq uint64) {
	if p.journal == nil || seq == p.reached {
		return
	}
	if seq < p.reached || p.reached == 0 {
		p.Release() // a jump says nothing of the reader's rate
	}
	p.pacer().DidEvents(p.worker(), seq-min(p.reached, seq), max(p.journal.Durable().Event, seq)-seq)
	p.reached = seq
}

// Release lets inputs go at full speed at once, until the reader makes progress again. Call it when the
// reader fails or ends.
func (p *Pacer) Release() {
	if p.journal != nil {
		p.pacer().Release(p.worker())
	}
}

func (p *Pacer) pacer() *commit.Pacer { return p.journal.background.Pacer() }

func (p *Pacer) worker() string { return "reader:" + p.name }

// A Backlog is work that is so far behind that it limits the rate of inputs: see [Options.MaxBacklog].
type Backlog struct {
	// Of is "archive", "archive:" and the name of another node, or "reader:" and the name of a [Pacer].
	Of string `json:"of"`
	// Bytes estimates the size of the records that it has yet to get through.
	Bytes int64 `json:"bytes"`
}

func backlogs(all []commit.Backlog) []Backlog {
	return convert(all, func(b commit.Backlog) Backlog { return Backlog(b) })
}

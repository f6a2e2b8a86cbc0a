package cluster

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/daybook/daybook/internal/commit"
	"github.com/daybook/daybook/internal/consensus"
	"github.com/daybook/daybook/internal/peer"
	"github.com/daybook/daybook/internal/segment"
)

const (
	// helloWait is how long a peer may take to say how it is, and maxHello bounds the JSON of that.
	helloWait = time.Second
	maxHello  = 1 << 20
	// lostAfter is how long a peer may be out of reach before that is reported. A restart is often quicker.
	lostAfter = 3 * time.Second
)

// A hello is what a node says of itself.
type hello struct {
	Name    string `json:"name"`
	Machine string `json:"machine"`
	Version string `json:"version"`
	// Peers is the names in its settings.
	Peers []string `json:"peers"`
	// Journal is the public id of the journal that it was started with, if any, and Input the last seq in it.
	// Once it runs, Input is what it has applied, and Written what its folder has.
	Journal string `json:"journal,omitempty"`
	Input   uint64 `json:"input"`
	Written uint64 `json:"written"`

	// Pruned is the last input that it has pruned.
	Pruned uint64 `json:"pruned,omitempty"`
	// WasMember says that the folder has been in a cluster, and no longer knows which.
	WasMember bool `json:"was_member,omitempty"`
	// Cluster is zero until the folder is a member. Files is the id in the cluster's files.
	Cluster     segment.ID `json:"cluster"`
	Files       segment.ID `json:"files"`
	SegmentSize int64      `json:"segment_size"`
	Running     bool       `json:"running"`
	// Full says that its disk is short of room, and Refusing that it takes no inputs since too many are.
	Full     bool `json:"full,omitempty"`
	Refusing bool `json:"refusing,omitempty"`
	// Pace is what its archiver needs of the leader, if that is far behind.
	Pace commit.Demand `json:"pace,omitzero"`
	// Astray says why it cannot reach a leader that reaches it, as with a wrong address in its settings.
	Astray string `json:"astray,omitempty"`

	// ID is that of its Raft log. Copied says that the log is a copy, and that the node has met no leader since.
	ID     uint64           `json:"id"`
	Copied bool             `json:"copied,omitempty"`
	Leads  bool             `json:"leads"`
	Term   uint64           `json:"term"`
	Roster consensus.Roster `json:"roster"`
}

func (h hello) isMember() bool { return h.Cluster != segment.ID{} }

func parseHello(text []byte) (h hello, _ error) {
	if len(text) > maxHello {
		return h, fmt.Errorf("%w: its hello has %d bytes, and the limit is %d", errMalformed, len(text), maxHello)
	}
	if err := json.Unmarshal(text, &h); err != nil {
		return hello{}, fmt.Errorf("%w: %w", errMalformed, err)
	}
	if err := h.Roster.Check(); err != nil {
		return hello{}, fmt.Errorf("%w: %w", errMalformed, err)
	}
	return h, nil
}

// A contact is what is known of one peer.
type contact struct {
	// hello is the last that came, at the time seen.
	hello
	seen time.Time
	// asked is when the last question was put, and err is nil if that was answered.
	asked time.Time
	err   error
	// failing is when the first of the questions was put that have had no answer since the last that had.
	failing time.Time
}

func (c contact) lost() bool { return c.err != nil && c.asked.Sub(c.failing) >= lostAfter }

func (c contact) up() bool { return c.err == nil && !c.seen.IsZero() }

// lanes are the connections to one address. Raft has its own, so that no large call delays a heartbeat.
type lanes struct{ raft, calls, files *peer.Client }

// A directory knows where the other nodes are, and what they last said.
type directory struct {
	ctx     context.Context
	network peer.Network
	config  Config

	mu sync.Mutex
	// cluster is zero until this node is a member, and roster is the newest that is known.
	cluster  segment.ID
	roster   consensus.Roster
	contacts map[string]contact
	lanes    map[string]lanes
}

func newDirectory(ctx context.Context, network peer.Network, config Config) *directory {
	return &directory{ctx: ctx, network: network, config: config, contacts: map[string]contact{}, lanes: map[string]lanes{}}
}

func (c Config) names() []string { return slices.Sorted(maps.Keys(c.Peers)) }

// wait follows the end of the directory's context.
func (d *directory) wait() {
	d.mu.Lock()
	all := slices.Collect(maps.Values(d.lanes))
	d.mu.Unlock()
	for _, l := range all {
		l.raft.Wait()
		l.calls.Wait()
		l.files.Wait()
	}
}

func (d *directory) setCluster(id segment.ID) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.cluster != id {
		d.cluster, d.roster = id, consensus.Roster{} // which may have come from another cluster
	}
	for _, c := range d.contacts {
		d.learnFrom(c.hello)
	}
}

func (d *directory) clusterID() segment.ID {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.cluster
}

// learn keeps a roster of this cluster, if it is the newest.
func (d *directory) learn(r consensus.Roster) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.learnFrom(hello{Cluster: d.cluster, Roster: r})
}

// learnFrom needs the mutex. A node that is no member yet listens to any cluster, since it may have to find
// a leader that its settings do not list.
func (d *directory) learnFrom(h hello) {
	if (h.Cluster == d.cluster || d.cluster == segment.ID{}) && h.Roster.Version > d.roster.Version {
		d.roster = h.Roster
	}
}

// members returns the newest roster, or else the peers of the settings.
func (d *directory) members() consensus.Roster {
	d.mu.Lock()
	defer d.mu.Unlock()
	r := d.roster
	if r.Version == 0 {
		for _, name := range d.config.names() {
			r.Members = append(r.Members, consensus.Member{Name: name, Address: d.config.Peers[name]})
		}
	}
	return r
}

func (d *directory) others() (names []string) {
	for _, m := range d.members().Members {
		if m.Name != d.config.Name {
			names = append(names, m.Name)
		}
	}
	return names
}

// address prefers this node's own settings, so that a peer can be moved by changing those.
func (d *directory) address(name string) string {
	d.mu.Lock()
	defer d.mu.Unlock()
	m := d.roster.Named(name)
	if m.Added {
		return m.Address
	}
	return cmp.Or(d.config.Peers[name], m.Address)
}

func (d *directory) lanesTo(name string) lanes {
	address := d.address(name)
	d.mu.Lock()
	defer d.mu.Unlock()
	l, ok := d.lanes[address]
	if !ok {
		l = lanes{peer.NewClient(d.ctx, d.network, address), peer.NewClient(d.ctx, d.network, address), peer.NewClient(d.ctx, d.network, address)}
		d.lanes[address] = l
	}
	return l
}

// nameOf returns "" for an id that is not known yet.
func (d *directory) nameOf(id uint64) string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.roster.WithID(id).Name
}

func (d *directory) contact(name string) contact {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.contacts[name]
}

// reached returns the hellos of the peers that answered when they were last asked.
func (d *directory) reached() (all []hello) {
	for _, name := range d.others() {
		if c := d.contact(name); c.up() {
			all = append(all, c.hello)
		}
	}
	return all
}

// fellows returns those of them that run in this node's cluster, the furthest first.
func (d *directory) fellows() []hello {
	cluster := d.clusterID()
	all := slices.DeleteFunc(d.reached(), func(h hello) bool { return h.Cluster != cluster || !h.Running })
	slices.SortStableFunc(all, func(a, b hello) int { return cmp.Compare(b.Written, a.Written) })
	return all
}

// leaderAmong returns the hello that claims the lead in the newest term.
func leaderAmong(all []hello) (leader hello, found bool) {
	for _, h := range all {
		if h.Leads && h.Term > leader.Term {
			leader, found = h, true
		}
	}
	return leader, found
}

// greet asks one peer how it is.
func (d *directory) greet(ctx context.Context, name string) (h hello, _ error) {
	limited, cancel := context.WithTimeout(ctx, helloWait)
	defer cancel()
	lanes, asked := d.lanesTo(name), time.Now()
	text, err := lanes.calls.Call(limited, helloCall, nil)
	if err == nil {
		h, err = parseHello(text)
	}
	switch {
	case ctx.Err() != nil:
		return h, ctx.Err()
	case err != nil && limited.Err() != nil:
		err = fmt.Errorf("no answer from %s within %v", d.address(name), helloWait)
	case err != nil:
	case h.Name != name:
		err = fmt.Errorf("the node at %s is %.80q", d.address(name), h.Name)
	default:
		lanes.raft.Warm() // so that an election does not wait for a connection
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	c := d.contacts[name]
	if c.err == nil {
		c.failing = asked
	}
	if c.asked, c.err = asked, err; err == nil {
		c.hello, c.seen = h, time.Now()
		d.learnFrom(h)
	}
	d.contacts[name] = c
	return h, err
}

func (d *directory) pollAll(ctx context.Context) { d.poll(ctx, d.others()) }

// refresh asks only the peers that were up, and so does not wait for one that has long been silent.
func (d *directory) refresh(ctx context.Context) {
	d.poll(ctx, slices.DeleteFunc(d.others(), func(name string) bool { return !d.contact(name).up() }))
}

func (d *directory) poll(ctx context.Context, names []string) {
	var asking sync.WaitGroup
	defer asking.Wait()
	for _, name := range names {
		asking.Go(func() { _, _ = d.greet(ctx, name) }) // the contact keeps both
	}
}

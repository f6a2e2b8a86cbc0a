package journal

import (
	"context"

	"github.com/daybook/daybook/internal/cursor"
	"github.com/daybook/daybook/internal/snapshot"
)

// Markers are a journal's snapshots and cursors, which each mark a place in its logs. They
// must be closed, after which the snapshots' headers can still be used.
type Markers struct {
	Snapshots snapshot.Set
	Cursors   []cursor.Cursor
}

// Markers opens and verifies the snapshots, and reads the cursors.
func (h History) Markers(ctx context.Context) (m Markers, err error) {
	start, _ := h.Inputs.Source.Start() // the logs report a file that cannot be read
	if m.Snapshots, err = h.Snapshots.Load(ctx); err != nil {
		return Markers{}, err
	}
	m.Snapshots = withoutPruned(m.Snapshots, start)
	if m.Cursors, err = h.Cursors.List(); err != nil {
		m.Close()
		return Markers{}, err
	}
	return m, nil
}

// Close closes the snapshots' files.
func (m Markers) Close() { m.Snapshots.Close() }

// Oldest returns where the oldest intact snapshot was taken, or the zero Point.
func (m Markers) Oldest() snapshot.Point {
	if len(m.Snapshots.Sound) == 0 {
		return snapshot.Point{}
	}
	return m.Snapshots.Sound[0].Point
}

// BadSnapshots lists the snapshots that are damaged, foreign or unreadable.
func (m Markers) BadSnapshots() (problems []Problem) {
	for _, bad := range m.Snapshots.Bad {
		problems = append(problems, ProblemOf(snapshot.Name(bad.Input), bad.Err))
	}
	return problems
}

// Problems lists the bad snapshots, and then the damaged cursors.
func (m Markers) Problems() []Problem {
	problems := m.BadSnapshots()
	for _, c := range m.Cursors {
		if c.Damage != nil {
			problems = append(problems, ProblemOf("", c.Damage))
		}
	}
	return problems
}

// FirstDamage returns the error of the first of the Problems, or nil.
func (m Markers) FirstDamage() error {
	if len(m.Snapshots.Bad) > 0 {
		return m.Snapshots.Bad[0].Err
	}
	for _, c := range m.Cursors {
		if c.Damage != nil {
			return c.Damage
		}
	}
	return nil
}

// A ConsistentView is a journal's markers and the ends of its logs, which agree with each
// other even beside a writer. It must be closed.
type ConsistentView struct {
	Markers
	LastEvent, LastInput uint64
}

// ConsistentView reads each part before the parts that must reach at least as far, which is
// the reverse of the order in which a writer writes them.
func (h History) ConsistentView(ctx context.Context) (v ConsistentView, err error) {
	if v.Markers, err = h.Markers(ctx); err != nil {
		return ConsistentView{}, err
	}
	if v.LastEvent, err = h.Events.LastSeq(ctx); err == nil {
		v.LastInput, err = h.Inputs.LastSeq(ctx)
	}
	if err != nil {
		v.Close()
		return ConsistentView{}, err
	}
	return v, nil
}

package replica

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/daybook/daybook/internal/crypt"
	"github.com/daybook/daybook/internal/journal"
	"github.com/daybook/daybook/internal/remote"
	"github.com/daybook/daybook/internal/segment"
)

// A Source is a journal in a bucket, as its newest entry describes it.
type Source struct {
	// Family is the id in its files and keys.
	Family segment.ID
	journal.Lineage
	Machine string
	Created time.Time
	// Written is the time of the newest entry.
	Written time.Time
	// began is that of the first.
	began     time.Time
	LastInput uint64
	// TailBytes is the size of the tail, the snapshot and the catalogs.
	TailBytes int64
	// Whole is false while the history before the tail is being uploaded.
	Whole bool
	// Recipients are those that the manifest remembers.
	Recipients crypt.Recipients
	// Damage is set if the newest entry or its manifest cannot be read. Only Family is known then.
	Damage error
	// locked is set instead if they are encrypted to another key.
	locked error

	client *remote.Client
	// partial is as in [Pull]. noSnapshot leaves the snapshot out of a copy.
	partial, noSnapshot bool
}

// URL says where the journal is.
func (s Source) URL() string { return s.client.Location().URL }

func (s Source) shelf() shelf { return shelf{client: s.client, family: s.Family} }

// families returns the journals at a location: those that may have a tail, and those that have only
// archives. It lists the whole location only if the index is empty, as after release 1 or a mistake.
func families(ctx context.Context, client *remote.Client) (tailed, archived []segment.ID, _ error) {
	hasTail, indexed := map[segment.ID]bool{}, false
	note := func(name string, tail bool) {
		if id, err := hex.DecodeString(name); err == nil && len(id) == len(segment.ID{}) {
			hasTail[segment.ID(id)] = hasTail[segment.ID(id)] || tail
		}
	}
	err := client.Keys(ctx, indexPrefix, func(key string, size int64) {
		if indexed = true; size > 0 {
			note(strings.TrimPrefix(key, indexPrefix), true)
		}
	})
	if err == nil && !indexed {
		err = client.Keys(ctx, "", func(key string, size int64) {
			name, rest, _ := strings.Cut(key, "/")
			if entry := strings.HasPrefix(rest, "tail/") && size != claimSize; entry || remote.IsKey(key) {
				note(name, entry)
			}
		})
	}
	for id, tail := range hasTail {
		if tail {
			tailed = append(tailed, id)
		} else {
			archived = append(archived, id)
		}
	}
	return tailed, archived, err
}

// CheckVacant gives [ErrHasJournal] if a prefix holds a journal other than own.
func CheckVacant(ctx context.Context, client *remote.Client, own segment.ID) error {
	tailed, archived, err := families(ctx, client)
	if err != nil || !slices.ContainsFunc(append(tailed, archived...), func(id segment.ID) bool { return id != own }) {
		return err
	}
	return fmt.Errorf("%w, at %s: resume it into an empty folder, or ask for a new journal beside it", ErrHasJournal, client.Location().URL)
}

// Sources lists the journals at a location that have a tail, in the order of their last writes.
func Sources(ctx context.Context, client *remote.Client) ([]Source, error) {
	sources, err := Candidates(ctx, client)
	for _, s := range sources {
		err = cmp.Or(err, s.locked)
	}
	return sources, err
}

// Candidates is Sources for [Choose]. It goes on past the journals for which the client has no key.
func Candidates(ctx context.Context, client *remote.Client) ([]Source, error) {
	tailed, _, err := families(ctx, client)
	if err != nil {
		return nil, err
	}
	return sourcesOf(ctx, client, tailed)
}

func sourcesOf(ctx context.Context, client *remote.Client, families []segment.ID) ([]Source, error) {
	sources := make([]Source, len(families))
	err := each(len(families), func(i int) error {
		v, err := shelf{client: client, family: families[i]}.look(ctx)
		if segment.IsDamage(err) {
			sources[i] = Source{Family: families[i], Lineage: journal.Lineage{Journal: families[i].String()}, Damage: explain(err, v), client: client}
			return nil
		}
		if errors.Is(err, crypt.ErrKey) {
			sources[i] = Source{Family: families[i], locked: err, client: client}
			return nil
		}
		if err == nil && v.head != nil {
			m := v.manifest
			sources[i] = Source{
				Family: families[i], Lineage: journal.Lineage{Journal: v.head.Journal, Ancestors: m.Ancestors}, Machine: m.Machine,
				Created: m.Created, Written: v.head.Time, began: m.Began, LastInput: max(v.head.To[inputs].Next, 1) - 1, Whole: m.whole(), client: client,
			}
			sources[i].Recipients, _ = m.recipients() // whoever copies the manifest reports that
			for _, p := range m.pages() {
				sources[i].TailBytes += p.Size
			}
			for _, s := range v.slots {
				sources[i].TailBytes += s.size
			}
		}
		return err
	})
	sources = slices.DeleteFunc(sources, func(s Source) bool { return s.client == nil })
	slices.SortFunc(sources, func(a, b Source) int { return a.Written.Compare(b.Written) })
	return sources, err
}

// explain says what can be done about damage at the end of a tail.
func explain(damage error, v view) error {
	if v.head == nil {
		return fmt.Errorf("%w; a start of the journal's own folder mends that. Without the folder, delete that object to go on without its inputs", damage)
	}
	return fmt.Errorf("%w; a start of the journal's own folder mends that. Without the folder, a restore until an input gives what the archives have", damage)
}

// TailEnd returns the seq after the last input in a journal's tail, for a folder whose own inputs end
// before next. It gives 0 if there is no sound tail, or if the folder's next start would catch up with it.
func TailEnd(ctx context.Context, client *remote.Client, family segment.ID, next uint64) (uint64, error) {
	v, err := shelf{client: client, family: family}.look(ctx)
	if err != nil || v.head == nil || v.head.Early && next >= v.head.From[inputs].Next {
		return 0, ignoreDamage(err)
	}
	return v.head.To[inputs].Next, nil
}

// ids returns the ids that the journal has had in this family, and not those of its ancestors in others.
func (s Source) ids() []string {
	ids := []string{s.Journal}
	for i := len(s.Ancestors) - 1; i >= 0 && ids[len(ids)-1] != s.Family.String(); i-- {
		ids = append(ids, s.Ancestors[i].Journal)
	}
	return ids
}

// Named reports whether the journal has, or has had, an id.
func (s Source) Named(id string) bool { return slices.Contains(s.ids(), id) }

func (s Source) descendsFrom(other Source) bool {
	return s.Family != other.Family && slices.ContainsFunc(other.ids(), s.Includes)
}

func (s Source) related(other Source) bool {
	return s.descendsFrom(other) || slices.ContainsFunc(other.Ancestors, func(a journal.Ancestor) bool { return s.Includes(a.Journal) })
}

// Choose returns the journal that has an id. Without one, it returns the journal that was written
// last, provided that all are of one ancestry, none descends from that one, and none has been written
// beside it.
func Choose(sources []Source, url, id string) (Source, error) {
	var names []string
	all, sources := sources, slices.DeleteFunc(slices.Clone(sources), func(s Source) bool { return s.locked != nil })
	for _, s := range sources {
		if s.Named(id) {
			return s, nil
		}
		names = append(names, s.describe())
	}
	// A journal that cannot be read may be the one that is meant, unless it is an ancestor, whose key has been rotated since.
	for _, s := range all {
		if s.locked != nil && (id != "" || len(sources) == 0 || !sources[len(sources)-1].Includes(s.Family.String())) {
			return Source{}, s.locked
		}
	}
	switch {
	case len(sources) == 0:
		return Source{}, fmt.Errorf("%w at %s", journal.ErrNoJournal, url)
	case id != "":
		return Source{}, fmt.Errorf("%w %.40q at %s: it holds %s", journal.ErrNoJournal, id, url, strings.Join(names, "; "))
	}
	newest := sources[len(sources)-1]
	if slices.ContainsFunc(sources[:len(sources)-1], func(s Source) bool {
		return s.descendsFrom(newest) || !newest.related(s) || s.Written.After(newest.began)
	}) {
		return Source{}, journal.OptionError(fmt.Sprintf("%s holds %d journals, so name one: %s", url, len(sources), strings.Join(names, "; ")))
	}
	return newest, nil
}

func (s Source) describe() string {
	if s.Damage != nil {
		return s.Journal + ", whose tail is damaged"
	}
	if s.Written.IsZero() {
		return s.Journal + ", of which there are only archives"
	}
	text := fmt.Sprintf("%s, with %d inputs, last written at %s", s.Journal, s.LastInput, s.Written.Format(time.RFC3339))
	if n := len(s.Ancestors); n > 0 {
		text += fmt.Sprintf(", from %s at input %d", s.Ancestors[n-1].Journal, s.Ancestors[n-1].Input)
	}
	return text
}

// Find returns the journal at a location that can be read and resumed. It gives
// [journal.ErrNoJournal] only if there is no such journal of any release.
func Find(ctx context.Context, client *remote.Client, id string) (Source, error) {
	url := client.Location().URL
	tailed, archived, err := families(ctx, client)
	if err != nil {
		return Source{}, err
	}
	sources, err := sourcesOf(ctx, client, tailed)
	if err != nil {
		return Source{}, err
	}
	if len(sources) == 0 && len(archived) > 0 {
		return Source{}, journal.OptionError(url + " has only archives, as release 1 left them: restore from it, or start its writer once")
	}
	s, err := Choose(sources, url, id)
	if err == nil && !s.Whole {
		err = cmp.Or(s.Damage, errNotWhole(url))
	}
	return s, err
}

func errNotWhole(url string) error {
	return fmt.Errorf("%w: the writer has not yet uploaded all the history before the tail to %s: let it run, or archive its folder", remote.ErrBucket, url)
}

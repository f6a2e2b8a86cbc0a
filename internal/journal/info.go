package journal

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/daybook/daybook/internal/history"
	"github.com/daybook/daybook/internal/record"
	"github.com/daybook/daybook/internal/segment"
)

// Info is what a journal was created with. Package daybook documents its fields.
//
// It is stored as input 0, in JSON so that it can gain fields. The id and the time are those
// of the file and the record.
type Info struct {
	Journal string    `json:"-"`
	Created time.Time `json:"-"`
	Machine string    `json:"machine"`
	Setup   []byte    `json:"setup"`
	Parent  string    `json:"parent,omitempty"`
	Fork    uint64    `json:"fork,omitempty"`
	// Ancestors ends with Parent and Fork, which release 1 stored alone.
	Ancestors []Ancestor `json:"ancestors,omitempty"`
}

// Lineage returns the part of the info that says where the journal comes from.
func (i Info) Lineage() Lineage { return Lineage{Journal: i.Journal, Ancestors: i.Ancestors} }

// WithLineage returns the info of a journal that has another lineage.
func (i Info) WithLineage(l Lineage) Info {
	i.Journal, i.Ancestors = l.Journal, l.Ancestors
	if n := len(l.Ancestors); n > 0 {
		i.Parent, i.Fork = l.Ancestors[n-1].Journal, l.Ancestors[n-1].Input
	}
	return i
}

// After returns the info of the journal after some forks.
func (i Info) After(forks Forks) Info {
	l := i.Lineage()
	l.Ancestors = slices.Clone(l.Ancestors)
	for _, f := range forks {
		l.Ancestors, l.Journal = append(l.Ancestors, Ancestor{l.Journal, f.Input, f.Event}), f.Journal.String()
	}
	return i.WithLineage(l.trimmed())
}

// Info reads input 0 and the forks since, and so gives the id that the journal has now.
func (h History) Info(ctx context.Context) (Info, error) {
	info, err := h.InfoAtCreation(ctx)
	if err != nil {
		return Info{}, err
	}
	forks, err := h.Forks(ctx)
	if err != nil {
		return Info{}, err
	}
	return info.After(forks), nil
}

// InfoAtCreation reads input 0.
func (h History) InfoAtCreation(ctx context.Context) (Info, error) {
	setup, err := h.SetupRecord(ctx)
	if err != nil {
		return Info{}, err
	}
	in := record.DecodeInput(0, setup)
	info := Info{Journal: h.ID.String(), Created: in.Time}
	if err := json.Unmarshal(in.Data, &info); err != nil {
		return Info{}, &segment.DamageError{File: h.Inputs.File(history.Copy{}), Reason: fmt.Sprintf("record 0 is not a setup: %v", err)}
	}
	if info.Parent != "" && len(info.Ancestors) == 0 {
		// Release 1 published all of a restored journal's events under the new id.
		info.Ancestors = []Ancestor{{Journal: info.Parent, Input: info.Fork}}
	}
	return info, nil
}

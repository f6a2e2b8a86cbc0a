package journal

import (
	"context"
	"encoding/json"
	"fmt"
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
}

// Info reads input 0.
func (h History) Info(ctx context.Context) (Info, error) {
	it := h.Inputs.Read(ctx, 0)
	defer it.Close()
	if !it.Next() {
		return Info{}, it.Err() // setupProof makes a missing input 0 an error
	}
	in := record.DecodeInput(0, it.Record())
	info := Info{Journal: h.ID.String(), Created: in.Time}
	if err := json.Unmarshal(in.Data, &info); err != nil {
		return Info{}, &segment.DamageError{File: h.Inputs.File(history.Copy{}), Reason: fmt.Sprintf("record 0 is not a setup: %v", err)}
	}
	return info, nil
}

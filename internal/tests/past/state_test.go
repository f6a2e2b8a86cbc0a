package past

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/tests/fixture"
	"github.com/daybook/daybook/internal/tests/must"
)

func TestTheStateAtEachMoment(t *testing.T) {
	r := newRig(t)
	j := r.open()
	grow(j, last-10)
	must.Get(j.Snapshot(t.Context()))
	grow(j, last)
	for _, reader := range []*daybook.Reader{j.Reader(), r.reader()} {
		for _, seq := range []uint64{1, 99, 100, 101, 252, 499, 500, 519} {
			must.Equal(t, "its time", r.wantState(reader, daybook.AfterInput(seq), seq, seq%every).Time, timeOf(seq))
			r.wantState(reader, daybook.AtTime(timeOf(seq)), seq, seq%every)
			r.wantState(reader, daybook.AtTime(timeOf(seq+1).Add(-1)), seq, seq%every)
		}
		// Input 250 is early, and so comes before the first that is later.
		r.wantState(reader, daybook.AtTime(timeOf(249)), 250, 50)
		r.wantState(reader, daybook.AtTime(epoch), 0, 0)
		r.wantState(reader, daybook.AtTime(time.Time{}), 0, 0)
		r.wantState(reader, daybook.AfterInput(0), 0, 0)
		r.wantState(reader, daybook.AfterInput(last-10), last-10, 0)
		r.wantState(reader, daybook.Moment{}, last, 10)
		r.wantState(reader, daybook.AtTime(epoch.AddDate(1000, 0, 0)), last, 10)
		_, err := reader.StateAt(t.Context(), r.def, daybook.AfterInput(last+1))
		must.Fail(t, err, daybook.ErrPastEnd, "the last is 530")
	}
}

func TestATimeIsNotFoundByTheNameOfASnapshotAlone(t *testing.T) {
	r := newRig(t).written()
	name := r.list(r.reader())[2].File
	rightTime, earlier := fmt.Sprintf("%016x", timeOf(300).UnixNano()), fmt.Sprintf("%016x", timeOf(201).UnixNano())
	must.Do(r.disk.Start().Rename(dir+"/"+name, dir+"/"+strings.Replace(name, rightTime, earlier, 1)))

	r.wantState(r.reader(), daybook.AtTime(timeOf(299)), 299, 99)
	must.Equal(t, "the input of that time", must.Get(r.reader().SearchInputs(t.Context(), timeOf(299))).Seq, 299)
}

func TestAChangedMachineGivesNoOtherPast(t *testing.T) {
	r := newRig(t).written()
	_, err := r.reader().StateAt(t.Context(), fixture.DriftingAt(303), daybook.AfterInput(310))
	must.Fail(t, err, nil, "diverges", "of input 303")
	_, err = r.reader().StateAt(t.Context(), fixture.Echo.Define("other"), daybook.Moment{})
	must.Fail(t, err, daybook.ErrWrongMachine)

	// This version refuses every snapshot.
	s := must.Get(r.reader().StateAt(t.Context(), fixture.FixedCounter, daybook.AfterInput(310)))
	must.Equal(t, "the count", s.Machine.(*fixture.Miscounter).Count, 310)
	must.Equal(t, "the warnings", len(s.Warnings), 3)
}

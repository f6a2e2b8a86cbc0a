package daybook_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"strings"

	"github.com/daybook/daybook"
)

// A tally numbers the words of its inputs, in one event each.
type tally struct{ words int }

func (t *tally) Apply(in daybook.Input, emit func([]byte)) {
	for word := range strings.FieldsSeq(string(in.Data)) {
		t.words++
		emit(fmt.Appendf(nil, "%d:%s", t.words, word))
	}
}

func (t *tally) Snapshot() (io.WriterTo, error) { return strings.NewReader(fmt.Sprint(t.words)), nil }

func (t *tally) Restore(r io.Reader) error { _, err := fmt.Fscan(r, &t.words); return err }

var tallyDef = daybook.Definition{
	Name: "tally",
	New:  func([]byte) (daybook.Machine, error) { return new(tally), nil },
}

func exitOn(err error) {
	if err != nil {
		log.Panic(err)
	}
}

func Example() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "journal")
	exitOn(err)
	defer os.RemoveAll(dir)

	// Each Open goes on from the state that the last one left.
	for _, input := range []string{"good morning", "goodbye"} {
		j, err := daybook.Open(ctx, dir, tallyDef, daybook.Options{})
		exitOn(err)
		res, err := j.Submit(ctx, []byte(input))
		exitOn(err)
		for _, event := range res.Events {
			fmt.Printf("input %d gave %s\n", res.Seq, event.Data)
		}
		exitOn(j.Close())
	}

	r, err := daybook.OpenReader(dir, daybook.ReadOptions{})
	exitOn(err)
	report, err := r.Check(ctx, tallyDef, daybook.CheckOptions{})
	exitOn(err)
	fmt.Println("the replay gives the same", report.Events, "events")
	// Output:
	// input 1 gave 1:good
	// input 1 gave 2:morning
	// input 2 gave 3:goodbye
	// the replay gives the same 3 events
}

// A read model that commits whole inputs, as many at a time as have gathered.
func ExampleReader_FollowEvents() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "journal")
	exitOn(err)
	defer os.RemoveAll(dir)
	j, err := daybook.Open(ctx, dir, tallyDef, daybook.Options{})
	exitOn(err)
	_, err = j.SubmitBatch(ctx, []daybook.Input{{Data: []byte("a b")}, {Data: []byte("c")}, {Data: []byte("d e f")}, {Data: []byte("g")}})
	exitOn(err)
	exitOn(j.Close())

	const most = 3
	var batch []string
	for event, err := range j.Reader().FollowEvents(ctx, 1) {
		if err != nil {
			fmt.Println(err)
			break
		}
		batch = append(batch, string(event.Data))
		if caughtUp := event.Seq >= j.Durable().Event; event.Last && (caughtUp || len(batch) >= most) {
			fmt.Println("commit", batch) // in one piece with event.Seq
			batch = batch[:0]
			exitOn(j.Reader().SetCursor(ctx, "words", event.Seq))
		}
	}
	// Output:
	// commit [1:a 2:b 3:c]
	// commit [4:d 5:e 6:f]
	// commit [7:g]
	// the journal is closed
}

package main

import (
	"fmt"
	"math/big"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/daybook/daybook/internal/tests/must"
)

// A fill is one execution, as a LOBSTER row or a trade gives it.
type fill struct{ maker, size, price, direction int }

// A flowModel works out from a message file alone what an import must give. It shares
// no code with the importer or the engine.
type flowModel struct {
	fills []fill
	// lost counts the orders that left unseen, and open holds those that remain.
	lost int
	open map[int]fill
}

func modelOf(t *testing.T, file string) flowModel {
	m, shown := flowModel{open: map[int]fill{}}, map[int]bool{}
	for line := range strings.FieldsSeq(file) {
		var kind int
		var row fill
		_, rest, _ := strings.Cut(line, ",")
		_, err := fmt.Sscanf(rest, "%d,%d,%d,%d,%d", &kind, &row.maker, &row.size, &row.price, &row.direction)
		must.Succeed(t, err)
		if kind == 4 && shown[row.maker*row.direction] {
			m.fills = append(m.fills, row)
		}
		switch order, isOpen := m.open[row.maker]; {
		case kind == 1:
			for id, other := range m.open {
				if id == row.maker || other.direction != row.direction && (row.price-other.price)*row.direction >= 0 {
					delete(m.open, id)
					m.lost++
				}
			}
			m.open[row.maker], shown[row.maker*row.direction] = row, true
		case kind > 4 || !isOpen || order.direction != row.direction:
		case kind == 3 || row.size >= order.size:
			delete(m.open, row.maker)
		default:
			order.size -= row.size
			m.open[row.maker] = order
		}
	}
	return m
}

// wantFills compares a journal's trades with the model's, one by one.
func wantFills(t *testing.T, events []*event, want []fill) {
	t.Helper()
	trades := ofType(events, "trade")
	if rejected := len(ofType(events, "rejected")); len(trades) != len(want) || rejected > 0 {
		t.Fatalf("got %d trades and %d rejections, want %d and none", len(trades), rejected, len(want))
	}
	for i, e := range trades {
		price := new(big.Rat).Mul(&e.Price, big.NewRat(10_000, 1))
		direction := map[string]int{"sell": 1, "buy": -1}[e.Side]
		if got := fmt.Sprintf("{%s %s %s %d}", e.MakerID, e.Qty.RatString(), price.RatString(), direction); got != fmt.Sprint(want[i]) {
			t.Fatalf("trade %d has the maker, size, price and direction %s, want %v", i+1, got, want[i])
		}
	}
}

// unrulyFlow returns rows with no regard for a book: ids come again, orders cross and
// arrive during halts, and executions pick any order, price and size.
func unrulyFlow(seed uint64) (rows []string) {
	rng := rand.New(rand.NewPCG(seed, 0))
	for i := range 1500 {
		kind := []int{1, 1, 1, 1, 1, 2, 3, 4, 4, 4, 5, 6, 7}[rng.IntN(13)]
		id, size, direction := 1+rng.IntN(60), 1+rng.IntN(50), 1-2*rng.IntN(2)
		price := 500_000 + 100*(rng.IntN(20)-6*direction)
		if kind == 7 {
			id, size, price, direction = 0, 0, rng.IntN(3)-1, -1
		}
		rows = append(rows, fmt.Sprintf("%d.5,%d,%d,%d,%d,%d\n", 34_200+i, kind, id, size, price, direction))
	}
	return rows
}

func TestImportsGiveExactlyTheirFilesExecutions(t *testing.T) {
	j, leftOpen := newJournal(t), map[string]int{}
	var want []fill
	for _, day := range []struct {
		seed         uint64
		symbol, date string
	}{
		{1, "X", "2020-07-01"},
		{1, "X", "2020-07-01"}, // the same file again
		{2, "X", "2020-07-02"},
		{3, "Y", "2020-07-02"}, // with ids that are open in X
		{4, "X", "2020-06-30"},
	} {
		rows := unrulyFlow(day.seed)
		model := modelOf(t, strings.Join(rows, ""))
		load := result[loaded](j, "load", writeLines(t, rows), "--symbol", day.symbol, "--date", day.date)
		want = append(want, model.fills...)
		wantFills(t, parseEvents(t, j.run("cat", "events")), want)
		if load.Withdrawn != model.lost || load.Expired != leftOpen[day.symbol] {
			t.Errorf("%+v: got %+v, want %d withdrawn and %d expired", day, load, model.lost, leftOpen[day.symbol])
		}
		leftOpen[day.symbol] = len(model.open)
	}
	events := j.run("cat", "events")
	if got := openOrders(parseEvents(t, events)); got != leftOpen["X"]+leftOpen["Y"] {
		t.Errorf("%d orders are open, want %v", got, leftOpen)
	}

	clone := newJournal(t)
	clone.start("load", "-").send(j.run("cat", "input")).hangUp().finish(0)
	if clone.run("cat", "events") != events || clone.sound().SHA256 != j.sound().SHA256 {
		t.Error("loading the printed inputs gives other events")
	}
}

func TestPipedDaysGiveExactlyTheirExecutions(t *testing.T) {
	j, rows := newJournal(t), slices.Concat(unrulyFlow(5), unrulyFlow(6))
	j.start("load", "-", "--symbol", "X", "--date", "2020-07-01", "--id-window", "7").send(rows...).hangUp().finish(0)
	events := parseEvents(t, j.run("cat", "events"))
	wantFills(t, events, modelOf(t, strings.Join(rows, "")).fills)
	if got, want := openOrders(events), len(modelOf(t, strings.Join(unrulyFlow(6), "")).open); got != want {
		t.Errorf("%d orders are open, want the second day's %d", got, want)
	}
}

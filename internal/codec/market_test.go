package codec_test

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/codec"
	"github.com/daybook/daybook/internal/exchange"
	"github.com/daybook/daybook/internal/exchange/orderfile"
	"github.com/daybook/daybook/internal/exchange/simulate"
	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/tests/must"
)

const simulated = "simulated"

// A log is records, each a prefix and data.
type log struct {
	prefix  int
	records [][]byte
}

var markets = map[string][]log{}

// marketLogs returns the two logs that the exchange writes for a market.
func marketLogs(t testing.TB, name string) []log {
	if logs, ok := markets[name]; ok {
		return logs
	}
	inputs, dir := marketInputs(t, name), t.TempDir()
	j, err := daybook.Open(t.Context(), dir, exchange.Definition(),
		daybook.Options{Setup: exchange.DefaultSetup().Append(nil), NoArchive: true, MinFree: -1})
	must.Succeed(t, err)
	_, err = j.Enqueue(t.Context(), inputs)
	must.Succeed(t, err)
	must.Succeed(t, j.Close())

	files, err := filepath.Glob(filepath.Join(dir, "*.log"))
	if err != nil || len(files) != 2 {
		t.Fatalf("the journal has the segments %v: %v", files, err)
	}
	for _, file := range files {
		b, err := os.ReadFile(file)
		must.Succeed(t, err)
		h, err := segment.ParseHeader(b)
		must.Succeed(t, err)
		l, scanner := log{prefix: h.Prefix}, segment.NewScanner(codec.InMemory(b), h, h.Start())
		for batch, err := scanner.Next(0); err == nil; batch, err = scanner.Next(0) {
			for rest := batch.Records(); len(rest) > 0; {
				size := segment.RecordSize(rest, h.Prefix)
				l.records, rest = append(l.records, rest[segment.LengthSize:size]), rest[size:]
			}
		}
		if len(l.records) < len(inputs) {
			t.Fatalf("%s has %d records for %d inputs", file, len(l.records), len(inputs))
		}
		markets[name] = append(markets[name], l)
	}
	return markets[name]
}

func marketInputs(t testing.TB, name string) (inputs []daybook.Input) {
	if name == simulated {
		for c, at := range simulate.Market(1, 40_000) {
			inputs = append(inputs, daybook.Input{Time: at, Data: c.Append(nil)})
		}
		return inputs
	}
	dir := os.Getenv("DAYBOOK_DATA")
	if dir == "" {
		t.Skip("set DAYBOOK_DATA to the folder with the LOBSTER samples")
	}
	files, _ := filepath.Glob(filepath.Join(dir, name+"_*.csv"))
	if len(files) != 1 {
		t.Fatalf("%s has %d files for %s", dir, len(files), name)
	}
	f, err := os.Open(files[0])
	must.Succeed(t, err)
	defer f.Close()
	r, err := orderfile.Open(f, orderfile.Options{Name: files[0]})
	must.Succeed(t, err)
	for c, err := range r.Commands(orderfile.Journal{}) {
		must.Succeed(t, err)
		inputs = append(inputs, daybook.Input{Time: c.Time, Data: slices.Clone(c.Data)})
	}
	return inputs
}

// segments cuts logs into segments that end once they reach size.
func segments(logs []log, size, perBatch int) (all [][]byte) {
	for _, l := range logs {
		all = append(all, codec.Segments(l.prefix, l.records, size, perBatch)...)
	}
	return all
}

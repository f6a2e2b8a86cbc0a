package exchange_test

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/exchange"
	"github.com/daybook/daybook/internal/exchange/simulate"
	"github.com/daybook/daybook/internal/tests/must"
	"github.com/daybook/daybook/parquet"
)

func TestFillGivesTheSameFileAsTheJSON(t *testing.T) {
	var inputs []daybook.Input
	for c, at := range simulate.Market(1, 2000) {
		inputs = append(inputs, daybook.Input{Time: at, Data: c.Append(nil)})
	}
	const most = `"price":"9999999999.99999999","qty":"9999999999.99999999"`
	for _, line := range []string{
		`{"type":"list","symbol":"X","tick":"0.00000001","lot":"0.00000001"}`,
		`{"type":"order","account":"a","id":9007199254740991,"symbol":"X","side":"buy",` + most + `,"expires":"2261-01-01T00:00:00.000000001Z"}`,
		`{"type":"execute","maker_account":"a","maker_id":9007199254740991,"symbol":"X","side":"sell",` + most + `}`,
		`{"type":"halt","symbol":"X"}`,
		`{"type":"cancel","account":"a","id":1}`,
	} {
		c := must.Get(exchange.ParseJSON([]byte(line))).Command
		inputs = append(inputs, daybook.Input{Time: time.Unix(0, 0), Data: c.Append(nil)})
	}
	def := exchange.Definition()
	j := must.Get(daybook.Open(t.Context(), t.TempDir(), def, daybook.Options{Setup: exchange.DefaultSetup().Append(nil), NoClock: true}))
	defer j.Close()
	must.Get(j.SubmitBatch(t.Context(), inputs))

	for log, table := range map[parquet.Log]parquet.Table{parquet.Input: exchange.InputTable(), parquet.Events: exchange.EventTable()} {
		export := func(table parquet.Table) []byte {
			path := filepath.Join(t.TempDir(), "out.parquet")
			report := must.Get(parquet.WriteFile(t.Context(), j.Reader(), def, path, parquet.Options{Log: log, Table: table}))
			must.Equal(t, "the first misfit", report.FirstMisfit, nil)
			return must.Get(os.ReadFile(path))
		}
		if !bytes.Equal(export(table), export(parquet.Table{Columns: table.Columns})) {
			t.Errorf("the files of %s differ", log)
		}
	}
}

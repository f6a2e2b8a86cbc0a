package e2e

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// duck runs SQL in DuckDB, and returns the result as CSV without a header.
func duck(t *testing.T, sql string, args ...any) string {
	t.Helper()
	const settings = "SET autoinstall_known_extensions = false; SET TimeZone = 'UTC'; "
	return strings.TrimSpace(start(t, nil, tool(t, "duckdb"), "-no-init", "-csv", "-noheader", "-c", settings+fmt.Sprintf(sql, args...)).wait(0))
}

func writeFile(t *testing.T, name, content string) string {
	path := filepath.Join(t.TempDir(), name)
	must(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// extremes has the largest and smallest values, every column, and times that go back.
const extremes = `{"type":"list","symbol":"EDGE","tick":"0.00000001","lot":"0.00000001","time":"2025-01-08T00:00:00Z"}
{"type":"order","account":"a","id":9007199254740991,"symbol":"EDGE","side":"sell","price":"9999999999.99999999","qty":"9999999999.99999999","expires":"2261-12-31T23:59:59Z","time":"2025-01-07T23:59:59.999999Z"}
{"type":"order","account":"b","id":1,"symbol":"EDGE","side":"buy","price":"9999999999.99999999","qty":"0.00000001","time":"1678-01-02T00:00:00Z"}
{"type":"order","account":"b","id":2,"symbol":"EDGE","side":"buy","price":"0.00000001","qty":"1","time":"2261-01-01T00:00:00Z"}
{"type":"execute","maker_account":"b","maker_id":2,"symbol":"EDGE","side":"sell","price":"0.00000001","qty":"1","time":"1969-12-31T23:59:59Z"}
{"type":"cancel","account":"c","id":3,"time":"2025-01-06T09:00:00-04:00"}
`

// compareWithCat has DuckDB read what cat prints as the types that the exchange promises.
func compareWithCat(t *testing.T, j journal, log, files string, bounds ...string) {
	t.Helper()
	columns := "seq: 'BIGINT', time: 'TIMESTAMPTZ', type: 'VARCHAR', symbol: 'VARCHAR', account: 'VARCHAR', id: 'BIGINT', side: 'VARCHAR', " +
		"price: 'DECIMAL(18,8)', qty: 'DECIMAL(18,8)', tif: 'VARCHAR', expires: 'TIMESTAMPTZ', tick: 'DECIMAL(18,8)', lot: 'DECIMAL(18,8)', " +
		"maker_account: 'VARCHAR', maker_id: 'BIGINT'"
	if log == "events" {
		columns = strings.Replace(columns, "time:", "input: 'BIGINT', time:", 1) + ", taker_account: 'VARCHAR', taker_id: 'BIGINT', reason: 'VARCHAR'"
	}
	printed := fmt.Sprintf("read_json('%s', columns = {%s, data: 'JSON'})",
		writeFile(t, "cat.jsonl", j.run(append([]string{"cat", log, "--from", "1"}, bounds...)...)), columns)
	exported := "read_parquet('" + files + "')"
	for _, query := range []string{
		"SELECT column_name, column_type FROM (DESCRIBE FROM %s)",
		"SELECT type, count(*), sum(seq), sum(price), sum(qty), max(price), min(qty), min(time), max(time) FROM %s GROUP BY ALL ORDER BY ALL",
		// DuckDB answers this with the help of the minimums and maximums in the footer.
		"SELECT count(*), sum(qty) FROM %s WHERE symbol >= 'C' AND price > 100 AND seq > 100000",
	} {
		if got, want := duck(t, query, exported), duck(t, query, printed); got != want || got == "" {
			t.Errorf("%s gives\n%s\nand for what cat prints\n%s", fmt.Sprintf(query, exported), got, want)
		}
	}
	if rows := duck(t, "((FROM %s EXCEPT ALL FROM %s) UNION ALL (FROM %[2]s EXCEPT ALL FROM %[1]s)) LIMIT 4", exported, printed); rows != "" {
		t.Errorf("these rows are in only one of %s and what cat prints:\n%s", files, rows)
	}
}

func TestExport(t *testing.T) {
	j, out := newJournal(t, "DAYBOOK_SEGMENT_SIZE=4MiB", "DAYBOOK_SNAPSHOT_EVERY=50000"), t.TempDir()
	market := strings.SplitAfter(j.run("simulate", "--commands", "300000"), "\n")
	days := filepath.Join(out, "days") + "/"

	// Each part of the market gets another day, in no order, and exports are killed on the way.
	const parts = 6
	for i, day := range []string{"06", "07", "07", "05", "06", "08"} {
		part := strings.Join(market[i*len(market)/parts:(i+1)*len(market)/parts], "")
		j.run("load", writeFile(t, "part.jsonl", strings.ReplaceAll(part, `"time":"2025-01-06`, `"time":"2025-01-`+day)))
		p := j.start("export", "events", "--out", days)
		await(t, "the export to begin a file", func() error {
			if drafts, _ := filepath.Glob(days + ".*.parquet.daybook-tmp"); len(drafts) == 0 && p.running() {
				return os.ErrNotExist
			}
			return nil
		})
		time.Sleep(rand.N(30 * time.Millisecond)) // any moment is right
		p.kill()
		if i%2 == 1 {
			j.run("export", "events", "--out", days)
		}
	}
	j.run("load", writeFile(t, "extremes.jsonl", extremes))
	t.Log(j.run("export", "events", "--out", days))
	compareWithCat(t, j, "events", days+"*.parquet")
	if n := duck(t, "SELECT count(*) FROM read_parquet('%s*.parquet', filename = true) WHERE parse_filename(filename, true) != strftime(time, '%%Y-%%m-%%d')", days); n != "0" {
		t.Errorf("%s events are in another day's file", n)
	}

	for i, args := range [][]string{{"input"}, {"events", "--since", "2025-01-06 10:30:30-04", "--until", "2025-01-07T14:31Z"}} {
		file := filepath.Join(out, fmt.Sprint(i, ".parquet"))
		j.run(append([]string{"export", "--out", file}, args...)...)
		compareWithCat(t, j, args[0], file, args[1:]...)
	}
}

// The ledger's events have declared columns, and its inputs one JSON column.
func TestExportOfAnotherMachine(t *testing.T) {
	home := t.TempDir()
	ledger := filepath.Join(home, "ledger")
	start(t, nil, "go", "build", "-C", "..", "-o", ledger, "./examples/ledger").wait(0)
	lines := writeFile(t, "lines", `{"key":"1","from":"bank","to":"zoë","cents":999999999999999}
{"key":"2","type":"hold","from":"zoë","to":"<bob>","cents":7,"seconds":3600}
`)
	const script = `cd "$1" && ./ledger post <"$2" && ./ledger export events --out events.parquet && ./ledger export input --out input.parquet`
	start(t, nil, "sh", "-c", script, "sh", home, lines).wait(0)
	got := duck(t, `SELECT sum(cents), count(data), max("to") = 'zoë', min("to"), max(expires - time) FROM '%s/events.parquet';
		SELECT sum((data->>'cents')::BIGINT) FROM '%[1]s/input.parquet'`, home)
	if want := "1000000000000006,0,true,<bob>,01:00:00\n1000000000000006"; got != want {
		t.Errorf("DuckDB gives\n%s\nwant\n%s", got, want)
	}
}

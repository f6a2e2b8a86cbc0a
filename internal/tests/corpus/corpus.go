// Package corpus makes up records of the kinds that state machines log, to test and
// measure codecs with. The same seed gives the same records.
package corpus

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A Kind is one sort of record.
type Kind struct {
	Name string
	// ThanGzip is how many times smaller than gzip -6 the packed codec should make them.
	ThanGzip float64
	// start returns a function that makes one record after another.
	start func(*source) func() []byte
}

// Records returns records of at least size bytes in all.
func (k Kind) Records(seed uint64, size int) (records [][]byte) {
	s := &source{Rand: rand.New(rand.NewPCG(seed, 20)), now: time.Date(2026, 3, 1, 9, 0, 0, 0, time.UTC)}
	s.zipf = rand.NewZipf(s.Rand, 1.1, 2, uint64(len(words)-1))
	for next := k.start(s); size > 0; s.count++ {
		records = append(records, next())
		size -= max(1, len(records[len(records)-1]))
	}
	return records
}

// Kinds lists them all.
var Kinds = []Kind{
	{"JSON transfers", 1.5, transfers},
	{"JSON orders with UUIDs and items", 2.4, orders},
	{"JSON sensor readings", 3, readings},
	{"JSON with optional fields", 3, optional(false)},
	{"JSON with keys in any order", 2.2, optional(true)},
	{"JSON with ids as keys", 1.8, balances},
	{"JSON with free text", 1.15, reviews},
	{"JSON with 17-digit floats", 1.5, positions},
	{"JSON with 300 fields", 2.8, wide},
	{"JSON, indented", 2.2, indented},
	{"JSON with odd numbers and bytes", 1.8, oddities},
	{"JSON order books that mostly repeat", 1, books},
	{"JSON arrays that mostly repeat", 1, members(120)},
	{"JSON arrays of 14 KB that mostly repeat", 1, members(2400)},
	{"JSON arrays of flags", 1.5, flags},
	{"JSON with lists of paths", 1.1, imports},
	{"JSON records of 1.2 MB", 2.8, huge},
	{"Protobuf with nested messages", 2.7, trips},
	{"log lines", 2, logLines},
	{"CSV", 2.8, csv},
	{"lines that are mostly blank", 1.1, marks},
	{"prose", 1, func(s *source) func() []byte { return func() []byte { return []byte(s.prose(10 + s.IntN(200))) } }},
	{"base64", 1, func(s *source) func() []byte {
		return func() []byte { return base64.StdEncoding.AppendEncode(nil, s.noise(20+s.IntN(100))) }
	}},
	{"tiny records", 1, func(s *source) func() []byte {
		return func() []byte { return []byte(s.pick("", "+", "-", "ok", "17")) }
	}},
	{"binary arrays that mostly repeat", 1, levels},
	{"random records of 30 KB that mostly repeat", 1, blobs},
	{"random bytes", 1, func(s *source) func() []byte { return func() []byte { return s.noise(32 + s.IntN(200)) } }},
}

type source struct {
	*rand.Rand
	zipf  *rand.Zipf
	now   time.Time
	count int
}

var words = func() (list []string) {
	r := rand.New(rand.NewPCG(1, 1))
	for i := range 8000 {
		var word []byte
		for range 1 + min(i/30, 1+r.IntN(3)) {
			word = append(word, "tnshrdlcmwfgpb"[r.IntN(1+r.IntN(14))], "eaoiu"[r.IntN(1+r.IntN(5))])
		}
		list = append(list, string(word)+[]string{"", "s", "n", "d", "r"}[r.IntN(5)])
	}
	return list
}()

func (s *source) pick(choices ...string) string { return choices[s.IntN(len(choices))] }

func (s *source) tick() time.Time {
	s.now = s.now.Add(time.Duration(s.ExpFloat64()*20_000) * time.Microsecond)
	return s.now
}

func (s *source) noise(n int) []byte {
	b := make([]byte, n)
	for i := range b {
		b[i] = byte(s.Uint32())
	}
	return b
}

func (s *source) uuid() string {
	b := s.noise(16)
	b[6], b[8] = b[6]&15|0x40, b[8]&63|0x80
	return fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:])
}

func (s *source) prose(n int) string {
	var text strings.Builder
	for range n {
		text.WriteString(words[s.zipf.Uint64()])
		text.WriteString(s.pick(" ", " ", " ", " ", " ", " ", " ", " ", ", ", ". "))
	}
	return text.String()
}

func transfers(s *source) func() []byte {
	return func() []byte {
		return fmt.Appendf(nil, `{"key":"%016x","from":"account-%d","to":"account-%d","cents":%d}`, s.Uint64(), s.IntN(500), s.IntN(500), s.IntN(100_000))
	}
}

func orders(s *source) func() []byte {
	type order struct{ id, customer, total string }
	var open []order
	var customers []string
	for range 400 {
		customers = append(customers, s.uuid())
	}
	return func() []byte {
		at := s.tick().Format(time.RFC3339Nano)
		if len(open) > 0 && s.IntN(2) == 0 {
			i := max(0, len(open)-1-s.IntN(30))
			o := open[i]
			open = slices.Delete(open, i, i+1)
			return fmt.Appendf(nil, `{"type":"paid","at":%q,"order_id":%q,"payer":%q,"amount":%s,"method":%q}`,
				at, o.id, o.customer, o.total, s.pick("card", "card", "card", "transfer", "wallet"))
		}
		var items []string
		cents := 0
		for range 1 + s.IntN(4) {
			sku, quantity := s.IntN(200), 1+s.IntN(3)
			price := 199 + sku*sku%9000
			cents += price * quantity
			items = append(items, fmt.Sprintf(`{"sku":"SKU-%05d","quantity":%d,"price":%g}`, sku, quantity, float64(price)/100))
		}
		o := order{s.uuid(), customers[s.IntN(len(customers))], fmt.Sprint(float64(cents) / 100)}
		open = append(open, o)
		return fmt.Appendf(nil, `{"type":"placed","at":%q,"order":{"id":%q,"customer":%q,"items":[%s],"total":%s},"gift":%t}`,
			at, o.id, o.customer, strings.Join(items, ","), o.total, s.IntN(20) == 0)
	}
}

func readings(s *source) func() []byte {
	var tenths, battery [60]int
	zones := []*time.Location{time.UTC, time.FixedZone("", 2*3600), time.FixedZone("", -7*3600), time.FixedZone("", 19800)}
	for i := range tenths {
		tenths[i], battery[i] = s.IntN(500)-100, 3000+s.IntN(1200)
	}
	return func() []byte {
		i := s.IntN(len(tenths))
		tenths[i] += s.IntN(5) - 2
		battery[i] -= s.IntN(10) / 9
		return fmt.Appendf(nil, `{"device": "sensor-%03d", "time": %q, "celsius": %g, "volts": "%.3f", "site": {"name": %q, "floor": %d}}`,
			i, s.tick().In(zones[i%4]).Format("2006-01-02T15:04:05.000Z07:00"), float64(tenths[i])/10, float64(battery[i])/1000, words[100+i%7], i%5)
	}
}

func optional(shuffled bool) func(*source) func() []byte {
	return func(s *source) func() []byte {
		return func() []byte {
			members := []string{fmt.Sprintf(`"id":%d`, 7000+s.count), fmt.Sprintf(`"ts":%d`, s.tick().UnixMilli())}
			for i, name := range words[200:210] {
				if s.IntN(3) > 0 {
					value := []string{strconv.Itoa(s.count*i + s.IntN(9)), s.pick(`"red"`, `"green"`, "null"), s.pick("true", "false")}[i%3]
					members = append(members, fmt.Sprintf("%q:%s", name, value))
				}
			}
			if shuffled {
				s.Shuffle(len(members), func(i, j int) { members[i], members[j] = members[j], members[i] })
			}
			return []byte("{" + strings.Join(members, ",") + "}")
		}
	}
}

func marshal(v any) []byte {
	b, err := json.Marshal(v)
	if err != nil {
		panic(err)
	}
	return b
}

func balances(s *source) func() []byte {
	type balance struct{ Cents, Version int }
	var all [3000]balance
	return func() []byte {
		changed := map[string]balance{}
		for range 1 + s.IntN(5) {
			i := s.IntN(len(all))
			all[i] = balance{all[i].Cents + s.IntN(2000) - 900, all[i].Version + 1}
			changed[fmt.Sprint("user_", 41000+i)] = all[i]
		}
		return marshal(map[string]any{"block": s.count, "balances": changed})
	}
}

func reviews(s *source) func() []byte {
	return func() []byte {
		name := words[s.IntN(900)]
		return marshal(map[string]any{
			"author": name, "email": fmt.Sprintf("%s%d@%s", name, s.IntN(100), s.pick("example.com", "example.org")), "stars": 1 + s.IntN(5),
			"text": s.prose(5+s.IntN(40)) + s.pick("", "", "\"é\"\n", "<3"), "date": s.tick().Format(time.DateOnly),
			"token": base64.RawURLEncoding.EncodeToString(s.noise(12)),
		})
	}
}

func positions(s *source) func() []byte {
	lat, lon := 48.85, 2.35
	return func() []byte {
		lat, lon = lat+s.NormFloat64()/1e4, lon+s.NormFloat64()/1e4
		return marshal(map[string]any{"at": []float64{lat, lon}, "error": s.ExpFloat64() / 1e6, "heading": 360 * s.Float64(), "n": s.tick().UnixNano()})
	}
}

func wide(s *source) func() []byte {
	var counters [300]int
	return func() []byte {
		b := fmt.Appendf(nil, `{"time":%d`, s.tick().Unix())
		for i := range counters {
			counters[i] += s.IntN(1 + i%4*i)
			b = fmt.Appendf(b, `,"%s_%s":%d`, words[300+i], words[i%9], counters[i])
		}
		return append(b, '}')
	}
}

func indented(s *source) func() []byte {
	next := orders(s)
	return func() []byte {
		b, err := json.MarshalIndent(json.RawMessage(next()), "", "  ")
		if err != nil {
			panic(err)
		}
		return append(b, '\n')
	}
}

func oddities(s *source) func() []byte {
	return func() []byte {
		number := s.pick("-0", "-0.0", "0.000", "007", "-007.50", "1e400", "1E+07", "-2.5e-09", "18446744073709551615", "-9223372036854775808",
			"0.1000000000000000055511151231257827021181583404541015625", "1.", ".5", "+1", "NaN", "-Infinity", strconv.Itoa(s.IntN(1e6)))
		when := s.pick("0001-01-01T00:00:00Z", "2016-12-31T23:59:60Z", "2026-02-30T00:00:00Z", "1969-12-31 23:59:59.990-00:00",
			"2026-01-01t00:00:00z", "2026-01-01T00:00:00.1234567890123+24:00", s.tick().Format(time.RFC3339Nano))
		text := s.pick(`\"`, `\\`, `\u00e9\ud83d`, "\xff\xfe", "\x00\x01\x02\x03", "", strings.ToUpper(s.uuid()))
		return fmt.Appendf(nil, "{ \"n\" :\t%s,\"s\":\"%[1]s\", \"when\":%q,\r\n\"text\":\"%s\",\"n\":[[],{},[%[1]s]]%[4]s", number, when, text, s.pick("}", "}", "}}", ""))
	}
}

func books(s *source) func() []byte {
	var sizes [4000]int
	best := len(sizes) / 2
	for i := range sizes {
		sizes[i] = 1 + s.IntN(1e8)
	}
	return func() []byte {
		best = min(max(best+s.IntN(3)-1, 30), len(sizes)-30)
		sizes[best-20+s.IntN(40)] = 1 + s.IntN(1e8)
		var bids, asks [][2]string
		level := func(i int) [2]string {
			return [2]string{fmt.Sprintf("%.2f", 200+float64(i*7+i*i%7)/100), fmt.Sprintf("%.8f", float64(sizes[i])/1e7)}
		}
		for i := range 20 {
			bids, asks = append(bids, level(best-1-i)), append(asks, level(best+i))
		}
		return marshal(map[string]any{"at": s.tick().UnixMilli(), "bids": bids, "asks": asks})
	}
}

// drift returns a list that has lost one number and gained one since the last call.
func drift(s *source, n int) func() []uint32 {
	list := make([]uint32, n)
	for i := range list {
		list[i] = s.Uint32N(1e5)
	}
	return func() []uint32 {
		i := s.IntN(n)
		list = slices.Insert(slices.Delete(list, i, i+1), s.IntN(n), s.Uint32N(1e5))
		return list
	}
}

func members(n int) func(*source) func() []byte {
	return func(s *source) func() []byte {
		next := drift(s, n)
		return func() []byte { return marshal(map[string]any{"epoch": s.count, "members": next()}) }
	}
}

func levels(s *source) func() []byte {
	next := drift(s, 60)
	return func() (b []byte) {
		for _, v := range next() {
			b = binary.BigEndian.AppendUint32(b, v)
		}
		return b
	}
}

func blobs(s *source) func() []byte {
	blob := s.noise(30_000)
	return func() []byte {
		copy(blob[s.IntN(len(blob)):], s.noise(8))
		return slices.Clone(blob)
	}
}

func flags(s *source) func() []byte {
	return func() []byte {
		seats := make([]bool, 500)
		for i := range seats {
			seats[i] = s.IntN(2) == 0
		}
		return marshal(map[string]any{"taken": seats})
	}
}

func marks(s *source) func() []byte {
	return func() []byte {
		line := bytes.Repeat([]byte{' '}, 200)
		for i := s.IntN(16); i < len(line); i += 1 + s.IntN(16) {
			line[i] = '1'
		}
		return line
	}
}

func imports(s *source) func() []byte {
	var paths []string
	return func() []byte {
		path := "example.com/" + words[s.IntN(4)] + "/internal/" + words[s.IntN(40)] + "/" + words[s.IntN(2000)]
		paths = append(paths, path)
		from := s.IntN(len(paths))
		return marshal(map[string]any{"path": path, "dir": "/home/build/src/" + path, "needs": paths[from:min(len(paths), from+s.IntN(12))]})
	}
}

func huge(s *source) func() []byte {
	next := readings(s)
	return func() []byte {
		b := []byte(`{"readings":[`)
		for len(b) < 1_200_000 {
			b = append(append(b, next()...), ',')
		}
		return append(b[:len(b)-1], "]}"...)
	}
}

func trips(s *source) func() []byte {
	number := func(b []byte, field int, v int64) []byte {
		if v == 0 {
			return b
		}
		return binary.AppendUvarint(append(b, byte(field<<3)), uint64(v))
	}
	double := func(b []byte, field int, v float64) []byte {
		return binary.LittleEndian.AppendUint64(append(b, byte(field<<3|1)), math.Float64bits(v))
	}
	section := func(b []byte, field int, content []byte) []byte {
		return append(binary.AppendUvarint(append(b, byte(field<<3|2)), uint64(len(content))), content...)
	}
	lat, lon := 48_850_000, 2_350_000
	return func() []byte {
		now := s.tick()
		b := section(number(nil, 1, int64(s.count)), 2, number(number(nil, 1, now.Unix()), 2, int64(now.Nanosecond())))
		b = number(section(b, 3, fmt.Append(nil, "driver-", s.IntN(80))), 4, int64(s.IntN(4)-1))
		var route, speeds []byte
		for range s.IntN(9) {
			lat, lon = lat+s.IntN(200)-100, lon+s.IntN(200)-100
			route = section(route, 1, double(double(nil, 1, float64(lat)/1e6), 2, float64(lon)/1e6))
			speeds = binary.AppendUvarint(speeds, uint64(100+s.IntN(60)))
		}
		return section(section(section(b, 5, route), 6, speeds), 7, s.noise(8))
	}
}

func logLines(s *source) func() []byte {
	return func() []byte {
		at := s.tick().Format("2006-01-02 15:04:05.000")
		switch s.IntN(4) {
		case 0:
			return fmt.Appendf(nil, "%s WARN  pool: %d of 64 connections in use, waited %dms", at, 40+s.IntN(24), s.IntN(300))
		case 1:
			return fmt.Appendf(nil, "%s INFO  job=%s attempt=%d trace=%x", at, words[s.IntN(30)], 1+s.IntN(3), s.noise(8))
		}
		return fmt.Appendf(nil, `%s INFO  10.0.%d.%d "GET /v1/%s/%d HTTP/1.1" %s %d`,
			at, s.IntN(4), s.IntN(250), s.pick("users", "orders"), s.IntN(90_000), s.pick("200", "200", "200", "404"), s.IntN(5000))
	}
}

func csv(s *source) func() []byte {
	cents := []int{18_000, 41_000, 9_500}
	return func() []byte {
		i := s.IntN(len(cents))
		cents[i] += s.IntN(7) - 3
		return fmt.Appendf(nil, "%d,%d,%s,%.2f,%d,%s\n",
			s.count, s.tick().UnixMicro(), []string{"AAPL", "MSFT", "XOM"}[i], float64(cents[i])/100, 100*(1+s.IntN(9)), s.pick("B", "S"))
	}
}

package fields

import (
	"math/bits"
	"time"
)

// A time's value is in nanoseconds since 1970. Its form has, from the lowest bit up, the least
// digits of its fraction, its style, the kind of its zone, and the zone's minutes.
const (
	fractionMask                    = 15
	styleShift, zoneShift, minShift = 4, 6, 8
)

const (
	withT = iota
	withSpace
	dateOnly
)

const (
	noZone = iota
	zoneZ
	zoneEast
	zoneWest
)

const (
	dateSize, minuteSize, secondSize = len("2006-01-02"), len("2006-01-02T15:04:"), len("2006-01-02T15:04:05")
	// The years whose nanoseconds fit a value, in any zone.
	firstYear, lastYear = 1700, 2200
)

// A clock remembers the last minute that it has seen, since the next time is most often in it.
type clock struct {
	minute int64
	text   [minuteSize]byte
}

func twoDigits(b []byte) int {
	if !isDigit(b[0]) || !isDigit(b[1]) {
		return -1 << 16
	}
	return 10*int(b[0]-'0') + int(b[1]-'0')
}

func within(n, least, most int) bool { return least <= n && n <= most }

// parse reads a date or an RFC 3339 time at the start of b, and returns its size.
func (c *clock) parse(b []byte) (value, form uint64, size int) {
	if len(b) < dateSize || b[4] != '-' || b[7] != '-' {
		return 0, 0, 0
	}
	if len(b) < secondSize || !within(twoDigits(b[minuteSize:]), 0, 59) || !c.setMinute(b) {
		if days, ok := parseDate(b); ok {
			return uint64(days * 24 * int64(time.Hour)), dateOnly << styleShift, dateSize
		}
		return 0, 0, 0
	}
	if b[dateSize] == ' ' {
		form = withSpace << styleShift
	}
	value, size = uint64(60*c.minute+int64(twoDigits(b[minuteSize:])))*1e9, secondSize
	if size < len(b) && b[size] == '.' {
		if fraction, end := digits(b[:min(len(b), size+10)], size+1, 0); end > size+1 {
			n := end - size - 1
			value, form, size = value+fraction*powers[9-n], form|uint64(n), end
		}
	}
	switch zone := b[size:]; {
	case len(zone) > 0 && zone[0] == 'Z':
		form, size = form|zoneZ<<zoneShift, size+1
	case len(zone) >= 6 && (zone[0] == '+' || zone[0] == '-') && zone[3] == ':' &&
		within(twoDigits(zone[1:]), 0, 23) && within(twoDigits(zone[4:]), 0, 59):
		kind := uint64(zoneEast)
		if zone[0] == '-' {
			kind = zoneWest
		}
		form |= kind<<zoneShift | uint64(60*twoDigits(zone[1:])+twoDigits(zone[4:]))<<minShift
		value, size = value-uint64(offsetOf(form))*1e9, size+6
	}
	return value, form, size
}

func parseDate(b []byte) (days int64, ok bool) {
	year, month, day := 100*twoDigits(b)+twoDigits(b[2:]), twoDigits(b[5:]), twoDigits(b[8:])
	if !within(year, firstYear, lastYear) || !within(month, 1, 12) {
		return 0, false
	}
	t := time.Date(year, time.Month(month), day, 0, 0, 0, 0, time.UTC)
	return t.Unix() / (24 * 60 * 60), t.Day() == day && day > 0
}

func (c *clock) setMinute(b []byte) bool {
	if [minuteSize]byte(b) == c.text {
		return true
	}
	days, ok := parseDate(b)
	hour, minute := twoDigits(b[11:]), twoDigits(b[14:])
	if !ok || b[dateSize] != 'T' && b[dateSize] != ' ' || b[13] != ':' || b[16] != ':' || !within(hour, 0, 23) || !within(minute, 0, 59) {
		return false
	}
	c.minute, c.text = (24*days+int64(hour))*60+int64(minute), [minuteSize]byte(b)
	return true
}

func zoneMinutes(form uint64) int { return int(form >> minShift % (1 << 11)) }

// offsetOf returns how many seconds a form's zone is ahead of UTC.
func offsetOf(form uint64) int64 {
	switch form >> zoneShift & 3 {
	case zoneEast:
		return 60 * int64(zoneMinutes(form))
	case zoneWest:
		return -60 * int64(zoneMinutes(form))
	}
	return 0
}

// divide rounds down, also below zero.
func divide(n, by int64) (quotient, rest int64) {
	if quotient, rest = n/by, n%by; rest < 0 {
		return quotient - 1, rest + by
	}
	return quotient, rest
}

func appendTwo(dst []byte, n int) []byte { return append(dst, '0'+byte(n/10), '0'+byte(n%10)) }

// set prints a minute into the text. Where zones take turns it changes with every value, but the date seldom does.
func (c *clock) set(minute int64) {
	days, ofDay := divide(minute, 24*60)
	if before, _ := divide(c.minute, 24*60); days != before || c.text[0] == 0 {
		year, month, day := time.Unix(60*minute, 0).UTC().Date()
		b := append(appendTwo(appendTwo(c.text[:0], year/100), year%100), '-')
		_ = append(appendTwo(append(appendTwo(b, int(month)), '-'), day), 'T')
	}
	_ = append(appendTwo(append(appendTwo(c.text[:dateSize+1], int(ofDay/60)), ':'), int(ofDay%60)), ':')
	c.minute = minute
}

func (c *clock) put(out []byte, at int, v, form uint64) int {
	seconds, nanos := divide(int64(v), 1e9)
	minute, second := divide(seconds+offsetOf(form), 60)
	if minute != c.minute || c.text[0] == 0 {
		c.set(minute)
	}
	*(*[minuteSize]byte)(out[at:]) = c.text
	switch form >> styleShift & 3 {
	case withT:
	case withSpace:
		out[at+dateSize] = ' '
	default:
		return at + dateSize
	}
	point := len(appendTwo(out[:at+minuteSize], int(second)))
	last := eightDigits(uint64(nanos) % 1e8)
	out[point], out[point+1] = '.', '0'+byte(nanos/1e8)
	le.PutUint64(out[point+2:point+10], last)
	// The zeros at the end are counted at once, and only what is left goes one by one.
	least := int(form & fractionMask)
	at = trimFraction(out, point, min(9, max(least, 9-bits.LeadingZeros64(last&0x0f0f0f0f_0f0f0f0f)/8)), least)
	switch zone := form >> zoneShift & 3; zone {
	case noZone:
		return at
	case zoneZ:
		out[at] = 'Z'
		return at + 1
	default:
		b := appendTwo(append(out[:at], "+-"[zone-zoneEast]), zoneMinutes(form)/60)
		return len(appendTwo(append(b, ':'), zoneMinutes(form)%60))
	}
}

// settleTimes turns the exact digits of fractions into a [padding].
func settleTimes(values, forms []uint64) {
	var fraction padding
	settle := func(i int) uint64 {
		n := forms[i] & fractionMask
		padded := n > 0 && int64(values[i])%int64(powers[10-n]) == 0
		return forms[i]&^fractionMask | uint64(fraction.fit(uint8(n), padded))
	}
	for i := range min(len(values), 64) {
		settle(i)
	}
	for i := range values {
		forms[i] = settle(i)
	}
}

// Package timestamp parses the times that users write: in files of commands, in flags
// and in URLs. It takes RFC 3339 and the spellings of it that databases, loggers and
// standard libraries print. It never guesses a time zone.
package timestamp

import (
	"cmp"
	"errors"
	"regexp"
	"strings"
	"time"
)

var (
	errSyntax   = errors.New("is not a time with a zone, such as 2012-06-21T13:30:00.5Z or 2012-06-21 09:30:00-04:00")
	errNoZone   = errors.New("has no time zone, so it could be any of several moments: add Z for UTC, or an offset such as -04:00")
	errZoneName = errors.New("names a time zone whose offset is not certain: write Z for UTC, or an offset such as -04:00")
	errCalendar = errors.New("has a month, day, hour, minute, second or offset that is out of range")
)

var (
	// dateAndClock captures the year, month, day, hour, minute, second and fraction, and
	// then the rest, which should be the zone.
	dateAndClock = regexp.MustCompile(`^(\d{4})[-/]?(\d\d)[-/]?(\d\d)(?:T|\s+)(\d\d?):?(\d\d)(?::?(\d\d)(?:[.,](\d+))?)?\s*([^\d:.,].*)?$`)
	// offset captures the sign, hours and minutes. A name after them adds nothing, as in
	// Go's "-0400 EDT" and Java's "-04:00[America/New_York]".
	offset   = regexp.MustCompile(`^(?:UTC|GMT)?([-+])(\d\d)(?::?(\d\d))?(?:\s+[A-Z]{3,5}|\s+[-+]\d{2,4}|\[[^\]]+\])?$`)
	utc      = regexp.MustCompile(`^(?:Z|UTC?|GMT)(?:\[[^\]]+\])?$`)
	zoneName = regexp.MustCompile(`^[A-Z][A-Z_/]+$`)
	// lostPlus finds the space between a clock and an offset that has no sign.
	lostPlus = regexp.MustCompile(`(\d:\d\d(?:[.,]\d+)? ?) (\d\d(?::?\d\d)?)$`)
)

// Parse returns the moment that text names, in UTC. An error reads as the end of a
// sentence whose subject, the text, the caller supplies.
func Parse(text string) (time.Time, error) { return ParseBytes([]byte(text)) }

// ParseBytes is [Parse] for text in a buffer. It does not allocate for RFC 3339.
func ParseBytes(text []byte) (time.Time, error) {
	var t time.Time
	if isRFC3339Shaped(text) && t.UnmarshalText(text) == nil {
		return t.UTC(), nil
	}
	return parseOtherSpelling(string(text))
}

// ParseQuery is [Parse] for a URL's query, where the plus sign of an offset arrives as a
// space unless the client escaped it.
func ParseQuery(text string) (time.Time, error) {
	return Parse(lostPlus.ReplaceAllString(text, "$1+$2"))
}

// isRFC3339Shaped spares most other spellings the cost of a failed attempt.
func isRFC3339Shaped(text []byte) bool {
	n := len(text)
	return n >= len("2006-01-02T15:04:05Z") && text[len(time.DateOnly)] == 'T' && (text[n-1] == 'Z' || text[n-3] == ':')
}

// parseOtherSpelling rewrites text as RFC 3339, and leaves the calendar to package time.
func parseOtherSpelling(text string) (time.Time, error) {
	const minusSign = "\u2212"
	text = strings.ReplaceAll(strings.ToUpper(strings.TrimSpace(text)), minusSign, "-")
	m := dateAndClock.FindStringSubmatch(text)
	if m == nil {
		return time.Time{}, errSyntax
	}
	// Without colons, only the number of digits tells the hour from the minute.
	if len(m[4]) == 1 && !strings.Contains(text, m[4]+":"+m[5]) {
		return time.Time{}, errSyntax
	}
	zone, err := normalizeZone(m[8])
	if err != nil {
		return time.Time{}, err
	}
	date := m[1] + "-" + m[2] + "-" + m[3]
	clock := m[4] + ":" + m[5] + ":" + cmp.Or(m[6], "00") + "." + cmp.Or(m[7], "0")
	t, err := time.Parse(time.RFC3339, date+"T"+clock+zone)
	if err != nil {
		return time.Time{}, errCalendar
	}
	return t.UTC(), nil
}

// normalizeZone returns a zone as RFC 3339 writes it.
func normalizeZone(zone string) (string, error) {
	if m := offset.FindStringSubmatch(zone); m != nil {
		return m[1] + m[2] + ":" + cmp.Or(m[3], "00"), nil
	}
	switch {
	case zone == "":
		return "", errNoZone
	case utc.MatchString(zone):
		return "Z", nil
	case zone != "AM" && zone != "PM" && zoneName.MatchString(zone):
		return "", errZoneName
	}
	return "", errSyntax
}

package timestamp

import (
	"errors"
	"testing"
	"time"
)

var spellings = map[string][]string{
	"2012-06-21T13:30:00Z": {
		"2012-06-21T13:30:00Z", "2012-06-21t13:30:00z", "2012-06-21 13:30:00Z", " 2012-06-21T13:30:00Z\n",
		"2012-06-21T13:30:00+0000", "2012-06-21T13:30:00+00", "2012-06-21T13:30:00+00:00", "2012-06-21T13:30:00-00:00",
		"2012-06-21T09:30:00-0400", "2012-06-21 09:30:00-04", "2012-06-21 09:30:00 -04:00", "2012-06-21 9:30:00 -0400",
		"2012-06-21T19:00:00+0530", "2012-06-21T09:30:00\u221204:00", "2012-06-21 09:30:00 GMT-0400",
		"2012-06-21 13:30:00 UTC", "2012-06-21 13:30:00 utc", "2012-06-21T13:30:00GMT", "2012/06/21 13:30:00 UTC",
		"2012-06-21 13:30:00 +0000 UTC", "2012-06-21 09:30:00 -0400 EDT", "2012-06-21 10:30:00 -0300 -03",
		"2012-06-21T09:30-04:00[America/New_York]", "2012-06-21T13:30Z[UTC]", "2012-06-21T13:30Z", "20120621T133000Z",
	},
	"2012-06-21T13:30:00.25Z":        {"2012-06-21T13:30:00,25Z", "2012-06-21 09:30:00,250-0400", "2012-06-21 13:30:00.250000 UTC"},
	"2012-06-21T13:30:00.123456789Z": {"2012-06-21T13:30:00.123456789+0000", "2012-06-21 13:30:00.123456789012+00"},
}

func TestSpellingsOfOneMomentAgree(t *testing.T) {
	for want, texts := range spellings {
		for _, text := range texts {
			if got, err := Parse(text); err != nil || got.Format(time.RFC3339Nano) != want {
				t.Errorf("%q: got %v, %v, want %s", text, got, err, want)
			}
		}
	}
}

func TestUncertainTimesAreRefusedWithTheCause(t *testing.T) {
	for want, texts := range map[error][]string{
		errNoZone:   {"2012-06-21T13:30:00", "2012-06-21 13:30:00.5", "2012-06-21 13:30"},
		errZoneName: {"2012-06-21 09:30:00 CST", "2012-06-21 09:30:00 America/New_York"},
		errCalendar: {"2012-02-30T13:30:00Z", "2012-06-21 25:00:00+0000", "2012-06-21T13:30:00+2500"},
		errSyntax: {
			"", "noon", "2012-06-21", "1340285400", "06/07/2012 13:30:00Z", "2012-06-21 01:30:00 PM", "20120621T13300Z",
			"2012-06-21T13:30:00+000", "2012-06-21T13:30:00+00:", "2012-06-21T13:30:00 02:00", "2012-06-21T13:30.5Z", "2012-06-21T13:30:00Z+02",
		},
	} {
		for _, text := range texts {
			if got, err := Parse(text); !errors.Is(err, want) {
				t.Errorf("%q: got %v, %v, want %q", text, got, err, want)
			}
		}
	}
}

func TestAQueryMayHaveLostItsPlusSign(t *testing.T) {
	want := time.Date(2012, time.June, 21, 13, 30, 0, 0, time.UTC)
	for _, text := range []string{"2012-06-21T15:30:00 02:00", "2012-06-21T13:30:00.0 0000", "2012-06-21 15:30:00  02", "2012-06-21 09:30:00-04"} {
		if got, err := ParseQuery(text); err != nil || !got.Equal(want) {
			t.Errorf("%q: got %v, %v", text, got, err)
		}
	}
	if _, err := ParseQuery("2012-06-21 13:30"); !errors.Is(err, errNoZone) {
		t.Errorf("a clock was taken for an offset: %v", err)
	}
}

func FuzzParse(f *testing.F) {
	for _, texts := range spellings {
		for _, text := range texts {
			f.Add(text)
		}
	}
	f.Fuzz(func(t *testing.T, text string) {
		got, err := Parse(text)
		if standard, errStandard := time.Parse(time.RFC3339, text); errStandard == nil && (err != nil || !got.Equal(standard)) {
			t.Fatalf("%q: got %v, %v, but RFC 3339 reads it as %v", text, got, err, standard)
		}
	})
}

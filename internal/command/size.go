package command

import (
	"errors"
	"fmt"
	"math"
	"math/big"
	"regexp"
	"strings"

	"github.com/dustin/go-humanize"
)

var sizePattern = regexp.MustCompile(`^(\d+(?:\.\d+)?) ?([a-z]*)$`)

var sizeUnits = map[string]int64{
	"": 1, "b": 1,
	"kb": 1e3, "mb": 1e6, "gb": 1e9, "tb": 1e12,
	"kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30, "tib": 1 << 40,
}

// parseSize reads a number of bytes, such as 4096, 64KiB or 1.5GB.
func parseSize(text string) (int64, error) {
	errSyntax := errors.New("write a size as 64KiB, 64MiB, 1GB or a number of bytes")
	parts := sizePattern.FindStringSubmatch(strings.ToLower(text))
	if parts == nil {
		return 0, errSyntax
	}
	number, unit := parts[1], parts[2]
	factor, ok := sizeUnits[unit]
	if !ok {
		if len(unit) == 1 && sizeUnits[unit+"b"] > 1 {
			return 0, fmt.Errorf("that could mean %[1]siB or %[1]sB: write one of them", strings.ToUpper(text))
		}
		return 0, errSyntax
	}
	size, _ := new(big.Rat).SetString(number) // the pattern admits only what it reads
	switch size.Mul(size, big.NewRat(factor, 1)); {
	case !size.IsInt():
		return 0, errors.New("that is not a whole number of bytes")
	case !size.Num().IsInt64():
		return 0, errors.New("that is too large")
	}
	return size.Num().Int64(), nil
}

// Size writes a number of bytes in binary units, to one decimal place. [humanize.IBytes]
// would drop that place from 10 on, and so hide differences of up to a tenth.
func Size(bytes int64) string {
	size, unit := float64(bytes), "B"
	for _, larger := range []string{"KiB", "MiB", "GiB", "TiB", "PiB"} {
		if size < 1023.95 { // more would be rounded to 1024
			break
		}
		size, unit = size/1024, larger
	}
	return humanize.Ftoa(math.Round(size*10)/10) + " " + unit
}

package command

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"math/big"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/daybook/daybook"
)

// A Result is what a command has to say. Its exported fields are its JSON.
type Result interface {
	// WriteText writes it for people. w cannot fail.
	WriteText(w io.Writer)
}

// Print writes a command's one result to standard output, in the form asked for.
func (a *App) Print(result Result) error {
	var out bytes.Buffer
	if a.JSON {
		encoder := json.NewEncoder(&out)
		encoder.SetEscapeHTML(false)
		if err := encoder.Encode(result); err != nil {
			return err
		}
	} else {
		result.WriteText(&out)
	}
	_, err := out.WriteTo(a.Stdout)
	return err
}

// Conclude prints a result that stands even if the command has failed, and returns that
// failure, or else the failure to print.
func (a *App) Conclude(result Result, failure error) error {
	if err := a.Print(result); failure == nil {
		return err
	}
	return failure
}

func (a *App) warn(problems []daybook.Problem) {
	for _, p := range problems {
		a.Logger.Warn(p.File + ": " + p.Error)
	}
}

func writeProblems(w io.Writer, problems []daybook.Problem) {
	for _, p := range problems {
		fmt.Fprintf(w, "%s: %s\n", p.File, p.Error)
	}
}

type integer interface{ int | int64 | uint64 }

// Count writes n, which is not negative, with commas between its thousands.
func Count[T integer](n T) string {
	return humanize.BigComma(new(big.Int).SetUint64(uint64(n)))
}

// Plural writes a count of things.
func Plural[T integer](n T, noun string) string {
	return Count(n) + " " + english.PluralWord(int(min(n, 2)), noun, "")
}

// Ratio writes how many times smaller than the original its stored form is.
func Ratio(original, stored int64) string {
	return fmt.Sprintf("%.1fx", float64(original)/float64(max(stored, 1)))
}

// Elapsed writes a duration with no more digits than a single measurement deserves.
func Elapsed(d time.Duration) string {
	switch {
	case d < 10*time.Millisecond:
		return fmt.Sprintf("%.1f ms", d.Seconds()*1000)
	case d < time.Second:
		return fmt.Sprintf("%d ms", d.Milliseconds())
	}
	return fmt.Sprintf("%.1f s", d.Seconds())
}

package command

import (
	"fmt"
	"io"

	"github.com/spf13/pflag"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/daybook/daybook"
)

// maxDigestBytes is enough for a digest every hour for thirty years.
const maxDigestBytes = 64 << 20

// digestFiles is the flag --against, which may be given many times.
type digestFiles []string

func addAgainstFlag(flags *pflag.FlagSet) *digestFiles {
	var files []string
	flags.StringArrayVar(&files, "against", nil, "also prove that history begins with that of every digest in this `FILE`")
	return (*digestFiles)(&files)
}

func (files digestFiles) read() (all []daybook.Digest, _ error) {
	for _, path := range files {
		if path == "" {
			return nil, Usagef("--against needs the name of a file, and is empty")
		}
		text, err := ReadFile(path, maxDigestBytes)
		if err == nil {
			text, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), text)
		}
		if err != nil {
			return nil, Usagef("cannot read --against: %w", err)
		}
		digests, err := daybook.ParseDigests(text)
		if err != nil {
			return nil, Advise(Usagef("%s: %w", path, err), "--against takes a file with what the digest command has printed.")
		}
		all = append(all, digests...)
	}
	return all, nil
}

// mismatchError is nil unless a digest has failed.
func mismatchError(audit *daybook.Audit) error {
	if audit == nil || len(audit.Mismatches) == 0 {
		return nil
	}
	if others := len(audit.Mismatches) - 1; others > 0 {
		return fmt.Errorf("%w %s, beginning with %v", daybook.ErrDigestMismatch, Plural(others+1, "digest"), audit.Mismatches[0])
	}
	return fmt.Errorf("%w %v", daybook.ErrDigestMismatch, audit.Mismatches[0])
}

// writeAudit leaves a lone mismatch to the error.
func writeAudit(w io.Writer, audit *daybook.Audit) {
	if audit == nil {
		return
	}
	if len(audit.Mismatches) > 1 {
		for _, m := range audit.Mismatches {
			fmt.Fprintln(w, m)
		}
	}
	if audit.Matched > 0 {
		fmt.Fprintf(w, "history matches %s of %s, up to input %s\n",
			Count(audit.Matched), Plural(audit.Matched+len(audit.Mismatches), "digest"), Count(audit.Proven))
		if audit.Pruned > 0 {
			fmt.Fprintf(w, "the inputs up to %s have been pruned, so only their stored hashes were compared\n", Count(audit.Pruned))
		}
	}
}

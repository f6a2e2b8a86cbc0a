package exchange

import "fmt"

const (
	// rulesVersion names the matching rules that this package implements.
	rulesVersion = 1
	// maxSetupLimit keeps the number of remembered orders within a [ref].
	maxSetupLimit = 100_000_000

	setupSize = 3 * wordSize
)

// A Setup holds everything besides the commands that decides the events. It is
// stored when a journal is created, so that a replay never depends on a flag.
type Setup struct {
	// Rules is the version of the matching rules.
	Rules int
	// IDWindow is how many of the last accepted orders keep their ids taken
	// even when they are no longer open.
	IDWindow int
	// MaxOpenOrders is how many orders may rest on all books together.
	MaxOpenOrders int
}

// DefaultSetup returns the setup of a journal that asks for no other.
func DefaultSetup() Setup {
	return Setup{Rules: rulesVersion, IDWindow: 100_000, MaxOpenOrders: 1_000_000}
}

// Validate says why an engine cannot run with s.
func (s Setup) Validate() error {
	switch {
	case s.Rules != rulesVersion:
		return fmt.Errorf("the setup asks for version %d of the matching rules, and this program has version %d", s.Rules, rulesVersion)
	case s.IDWindow < 1 || s.IDWindow > maxSetupLimit:
		return fmt.Errorf("the id window is %d, and must be from 1 to %d", s.IDWindow, maxSetupLimit)
	case s.MaxOpenOrders < 1 || s.MaxOpenOrders > maxSetupLimit:
		return fmt.Errorf("the limit of open orders is %d, and must be from 1 to %d", s.MaxOpenOrders, maxSetupLimit)
	}
	return nil
}

// Append appends the binary encoding of s to dst.
func (s Setup) Append(dst []byte) []byte {
	dst = le.AppendUint64(dst, uint64(s.Rules))
	dst = le.AppendUint64(dst, uint64(s.IDWindow))
	return le.AppendUint64(dst, uint64(s.MaxOpenOrders))
}

// DecodeSetup is the inverse of [Setup.Append]. It refuses an invalid setup.
func DecodeSetup(data []byte) (Setup, error) {
	if len(data) != setupSize {
		return Setup{}, fmt.Errorf("an exchange setup has %d bytes, not %d", setupSize, len(data))
	}
	s := Setup{
		Rules:         clampInt(le.Uint64(data)),
		IDWindow:      clampInt(le.Uint64(data[wordSize:])),
		MaxOpenOrders: clampInt(le.Uint64(data[2*wordSize:])),
	}
	return s, s.Validate()
}

// clampInt converts n without wrapping round to a value that looks valid.
func clampInt(n uint64) int { return int(min(n, uint64(^uint(0)>>1))) }

package exchange

import "strconv"

// The numbers of these constants are stored in journals, so they never change.
// Zero always means that a record has no such field.

// A CommandType tells what a [Command] asks for.
type CommandType uint8

// The commands.
const (
	List CommandType = iota + 1
	Order
	Reduce
	Replace
	Cancel
	Halt
	Resume
	Execute
	// Expire is the input of the engine's timer. See [Engine.TimerInput].
	Expire
)

// An EventType tells what an [Event] reports.
type EventType uint8

// The events.
const (
	Listed EventType = iota + 1
	Accepted
	Trade
	Reduced
	Replaced
	Cancelled
	Rejected
	Halted
	Resumed
)

// A Side is one side of a book.
type Side uint8

// The sides.
const (
	Buy Side = iota + 1
	Sell
)

// Opposite returns the side that s trades with.
func (s Side) Opposite() Side { return Buy + Sell - s }

// A TIF is a time in force: what becomes of an order that cannot fill at once.
type TIF uint8

// The times in force.
const (
	GTC TIF = iota + 1 // good till cancelled: the rest stays on the book
	IOC                // immediate or cancel: the rest is cancelled
	FOK                // fill or kill: nothing trades
)

// A Reason tells why an order was cancelled or a command rejected.
type Reason uint8

// The reasons for [Cancelled], then those for [Rejected] in the order in which
// they are tried, then those that have to do with expiry.
const (
	Requested Reason = iota + 1
	Unfilled
	SelfTrade

	AlreadyListed
	UnknownSymbol
	UnknownOrder
	DuplicateID
	SymbolHalted
	BadPrice
	BadQty
	TooManyOrders

	Expired // for [Cancelled]
	NotDue  // for a [Rejected] [Expire]
)

// cancels reports whether r is a reason for [Cancelled], and not for [Rejected].
func (r Reason) cancels() bool { return r <= SelfTrade || r == Expired }

// Each list holds the keywords of a type in the order of its constants.
var (
	commandWords = []string{"list", "order", "reduce", "replace", "cancel", "halt", "resume", "execute", "expire"}
	eventWords   = []string{"listed", "accepted", "trade", "reduced", "replaced", "cancelled", "rejected", "halted", "resumed"}
	sideWords    = []string{"buy", "sell"}
	tifWords     = []string{"gtc", "ioc", "fok"}
	reasonWords  = []string{
		"requested", "unfilled", "self_trade",
		"already_listed", "unknown_symbol", "unknown_order", "duplicate_id", "halted", "bad_price", "bad_qty", "too_many_orders",
		"expired", "not_due",
	}
)

func (t CommandType) String() string { return keyword(commandWords, t) }
func (t EventType) String() string   { return keyword(eventWords, t) }
func (s Side) String() string        { return keyword(sideWords, s) }
func (t TIF) String() string         { return keyword(tifWords, t) }
func (r Reason) String() string      { return keyword(reasonWords, r) }

func isKeyword[T ~uint8](words []string, v T) bool { return v >= 1 && int(v) <= len(words) }

func keyword[T ~uint8](words []string, v T) string {
	if !isKeyword(words, v) {
		return strconv.Itoa(int(v))
	}
	return words[v-1]
}

// findKeyword returns the constant that text names in any letter case, or zero.
func findKeyword[T ~uint8](words []string, text []byte) T {
	for i, word := range words {
		if matchesFolded(text, word) {
			return T(i + 1)
		}
	}
	return 0
}

// matchesFolded compares text with a word in lower case. Unlike bytes.EqualFold
// it folds ASCII alone, so that a Kelvin sign is no "k".
func matchesFolded(text []byte, word string) bool {
	if len(text) != len(word) {
		return false
	}
	for i, c := range text {
		if 'A' <= c && c <= 'Z' {
			c += 'a' - 'A'
		}
		if c != word[i] {
			return false
		}
	}
	return true
}

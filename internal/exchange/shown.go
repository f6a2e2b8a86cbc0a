package exchange

import "bytes"

// This file runs for each command from a trader and each event to one, so it looks at the few
// bytes that it needs, and leaves the rest to whoever decodes them.

// The offsets of an order's account, which its id follows, in a command and in an event.
const (
	commandAccountAt = 8
	accountAt        = 24
	makerAccountAt   = 64
	orderBytes       = len(Name{}) + wordSize
)

// Is reports whether n is the name that text spells. The zero Name is none.
func (n *Name) Is(text string) bool {
	var spelled Name
	return copy(spelled[:], text) == len(text) && text != "" && text[len(text)-1] != 0 && *n == spelled
}

// SenderOf returns an encoded command's type, and the account that may send it. That is the
// zero Name if only an operator may.
func SenderOf(data []byte) (CommandType, Name) {
	if len(data) < commandAccountAt+len(Name{}) {
		return 0, Name{}
	}
	switch t := CommandType(data[0]); t {
	case Order, Reduce, Replace, Cancel:
		return t, Name(data[commandAccountAt:])
	default:
		return t, Name{}
	}
}

// ShowTo returns what a trader may know of an event: nothing of another's event, and of its own
// trade nothing that names the other side, whose account and id are zero.
func ShowTo(account string, data []byte) (shown []byte, ok bool) {
	if len(data) < accountAt+orderBytes || EventType(data[0]) == Listed {
		return nil, false
	}
	own, other := (*Name)(data[accountAt:]).Is(account), makerAccountAt
	if EventType(data[0]) != Trade {
		return data, own
	}
	if !own {
		own, other = (*Name)(data[makerAccountAt:]).Is(account), accountAt
	}
	if own {
		shown = bytes.Clone(data)
		clear(shown[other : other+orderBytes])
	}
	return shown, own
}

// AppendShownJSON is the Definition's EventJSON, but also takes a trade from [ShowTo].
func AppendShownJSON(dst, data []byte) ([]byte, error) {
	var ev Event
	if err := ev.decodeFields(data); err != nil {
		return dst, err
	}
	if oneSided := ev.Type == Trade && (ev.ID == 0) != (ev.MakerID == 0); !oneSided {
		if err := ev.validate(); err != nil {
			return dst, err
		}
	}
	return ev.AppendJSON(dst), nil
}

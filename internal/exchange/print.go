package exchange

import (
	"strconv"
	"time"
)

// AppendJSON appends s to dst as one JSON object.
func (s Setup) AppendJSON(dst []byte) []byte {
	return openObject(dst, setupWord).
		number("rules", uint64(s.Rules)).
		number("id_window", uint64(s.IDWindow)).
		number("max_open_orders", uint64(s.MaxOpenOrders)).
		close()
}

// AppendJSON appends c, which must be valid, to dst as one JSON object.
func (c *Command) AppendJSON(dst []byte) []byte { return c.object(dst).close() }

// AppendJSONAt is [Command.AppendJSON] with a "time" field, as in a file.
func (c *Command) AppendJSONAt(dst []byte, t time.Time) []byte {
	return c.object(dst).time("time", t).close()
}

func (c *Command) object(dst []byte) object {
	return openObject(dst, c.Type.String()).
		name("account", &c.Account).
		number("id", c.ID).
		name("symbol", &c.Symbol).
		word("side", sideWords, uint8(c.Side)).
		decimal("price", c.Price).
		decimal("qty", c.Qty).
		word("tif", tifWords, uint8(c.TIF)).
		expiry(c.Expires).
		decimal("tick", c.Tick).
		decimal("lot", c.Lot).
		name("maker_account", &c.MakerAccount).
		number("maker_id", c.MakerID)
}

// AppendJSON appends ev, which must be valid, to dst as one JSON object.
func (ev *Event) AppendJSON(dst []byte) []byte {
	o := openObject(dst, ev.Type.String()).name("symbol", &ev.Symbol)
	if ev.Type == Trade {
		return o.
			decimal("price", ev.Price).
			decimal("qty", ev.Qty).
			word("side", sideWords, uint8(ev.Side)).
			name("maker_account", &ev.MakerAccount).
			number("maker_id", ev.MakerID).
			name("taker_account", &ev.Account).
			number("taker_id", ev.ID).
			close()
	}
	return o.
		name("account", &ev.Account).
		number("id", ev.ID).
		word("side", sideWords, uint8(ev.Side)).
		decimal("price", ev.Price).
		decimal("qty", ev.Qty).
		word("tif", tifWords, uint8(ev.TIF)).
		expiry(ev.Expires).
		word("reason", reasonWords, uint8(ev.Reason)).
		decimal("tick", ev.Tick).
		decimal("lot", ev.Lot).
		close()
}

// An object is a JSON object under construction. Its methods leave out a field
// whose value is zero. No valid name or keyword needs escaping.
type object []byte

func openObject(dst []byte, typ string) object {
	return append(append(append(dst, `{"type":"`...), typ...), '"')
}

func (o object) close() []byte { return append(o, '}') }

func (o object) key(key string) object {
	return append(append(append(o, ',', '"'), key...), '"', ':')
}

func (o object) number(key string, n uint64) object {
	if n == 0 {
		return o
	}
	return strconv.AppendUint(o.key(key), n, 10)
}

func (o object) decimal(key string, d Decimal) object {
	if d == 0 {
		return o
	}
	return append(d.append(append(o.key(key), '"')), '"')
}

func (o object) name(key string, n *Name) object {
	if n[0] == 0 {
		return o
	}
	return append(append(append(o.key(key), '"'), n.text()...), '"')
}

func (o object) word(key string, words []string, v uint8) object {
	if v == 0 {
		return o
	}
	return append(append(append(o.key(key), '"'), keyword(words, v)...), '"')
}

func (o object) expiry(x Expiry) object {
	if x == 0 {
		return o
	}
	return o.time("expires", x.Time())
}

func (o object) time(key string, t time.Time) object {
	return append(t.UTC().AppendFormat(append(o.key(key), '"'), time.RFC3339Nano), '"')
}

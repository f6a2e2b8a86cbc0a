package exchange

import (
	"encoding/binary"
	"errors"
	"fmt"
)

// MaxID is the largest order id: the largest whole number that every JSON
// library keeps exact.
const MaxID = 1<<53 - 1

const (
	wordSize = 8
	// maxCommandSize leaves out the word of an expiry.
	maxCommandSize = 8 * wordSize
)

var le = binary.LittleEndian

// A Command is one input to the exchange. The fields that its Type does not use
// are zero.
type Command struct {
	Type CommandType
	Side Side
	TIF  TIF

	// Account and ID together name an order. A command with no Account is one that
	// only an operator may give.
	Account Name
	ID      uint64
	Symbol  Name

	// Price is zero in a market order.
	Price Decimal
	Qty   Decimal

	// Expires is when an [Order] is cancelled if it is still open.
	Expires Expiry

	// Tick and Lot are the steps of a symbol's prices and quantities.
	Tick, Lot Decimal

	// MakerAccount and MakerID name the resting order of an [Execute].
	MakerAccount Name
	MakerID      uint64
}

var commandShapes = [...]shape{
	List:    {size: 40, required: withSymbol | withSteps},
	Order:   {size: 64, required: withOrder | withSymbol | withSide | withQty | withTIF, optional: withPrice | withExpires},
	Reduce:  {size: 40, required: withOrder | withQty},
	Replace: {size: 48, required: withOrder | withQty | withPrice},
	Cancel:  {size: 32, required: withOrder},
	Halt:    {size: 24, required: withSymbol},
	Resume:  {size: 24, required: withSymbol},
	Execute: {size: 64, required: withMaker | withSymbol | withSide | withQty | withPrice},
	Expire:  {size: 32, required: withOrder},
}

var errMarketGTC = errors.New(`an order without a "price" is a market order, and its "tif" cannot be "gtc"`)

// Validate says why c is malformed.
func (c *Command) Validate() error {
	if !isKeyword(commandWords, c.Type) {
		return fmt.Errorf("unknown command type %d", c.Type)
	}
	var n census
	n.count(fieldAccount, c.Account != Name{}, c.Account.valid())
	n.count(fieldID, c.ID != 0, c.ID <= MaxID)
	n.count(fieldSymbol, c.Symbol != Name{}, c.Symbol.valid())
	n.count(fieldSide, c.Side != 0, c.Side <= Sell)
	n.count(fieldTIF, c.TIF != 0, c.TIF <= FOK)
	n.count(fieldPrice, c.Price != 0, c.Price.valid())
	n.count(fieldQty, c.Qty != 0, c.Qty.valid())
	n.count(fieldExpires, c.Expires != 0, true)
	n.count(fieldTick, c.Tick != 0, c.Tick.valid())
	n.count(fieldLot, c.Lot != 0, c.Lot.valid())
	if c.MakerID != 0 || c.MakerAccount != (Name{}) {
		n.count(fieldMakerAccount, c.MakerAccount != Name{}, c.MakerAccount.valid())
		n.count(fieldMakerID, c.MakerID != 0, c.MakerID <= MaxID)
	}
	if err := commandShapes[c.Type].check(c.Type.String(), n); err != nil {
		return err
	}
	if c.TIF == GTC && c.Price == 0 {
		return errMarketGTC
	}
	return nil
}

// aboutSymbol tells the two layouts apart. Within each, a shorter command is a
// prefix of the longest, so a field has one offset.
func (t CommandType) aboutSymbol() bool { return t == List || t == Halt || t == Resume }

// orderFields returns the fields that name the order that c is about.
func (c *Command) orderFields() (account *Name, id *uint64) {
	if c.Type == Execute {
		return &c.MakerAccount, &c.MakerID
	}
	return &c.Account, &c.ID
}

// Append appends the binary encoding of c, which must be valid, to dst.
func (c *Command) Append(dst []byte) []byte {
	b := [maxCommandSize]byte{byte(c.Type), byte(c.Side), byte(c.TIF)}
	if c.Type.aboutSymbol() {
		*(*Name)(b[8:]) = c.Symbol
		le.PutUint64(b[24:], uint64(c.Tick))
		le.PutUint64(b[32:], uint64(c.Lot))
	} else {
		account, id := c.orderFields()
		*(*Name)(b[8:]) = *account
		le.PutUint64(b[24:], *id)
		le.PutUint64(b[32:], uint64(c.Qty))
		le.PutUint64(b[40:], uint64(c.Price))
		*(*Name)(b[48:]) = c.Symbol
	}
	return appendExpiry(append(dst, b[:commandShapes[c.Type].size]...), c.Expires)
}

// DecodeCommand is the inverse of [Command.Append]. It accepts nothing but the
// one encoding of a valid command.
func DecodeCommand(data []byte) (Command, error) {
	var c Command
	err := c.decode(data)
	return c, err
}

// decode fills in a zero Command.
func (c *Command) decode(data []byte) (err error) {
	if data, c.Expires, err = openFrame("command", commandShapes[:], 3, data); err != nil {
		return err
	}
	var b [maxCommandSize]byte
	copy(b[:], data)
	c.Type, c.Side, c.TIF = CommandType(b[0]), Side(b[1]), TIF(b[2])
	if c.Type.aboutSymbol() {
		c.Symbol = Name(b[8:])
		c.Tick = Decimal(le.Uint64(b[24:]))
		c.Lot = Decimal(le.Uint64(b[32:]))
	} else {
		account, id := c.orderFields()
		*account, *id = Name(b[8:]), le.Uint64(b[24:])
		c.Qty = Decimal(le.Uint64(b[32:]))
		c.Price = Decimal(le.Uint64(b[40:]))
		c.Symbol = Name(b[48:])
	}
	return c.Validate()
}

// appendExpiry ends a record with one more word if it has an expiry.
func appendExpiry(record []byte, x Expiry) []byte {
	if x == 0 {
		return record
	}
	return le.AppendUint64(record, uint64(x.unixNano()))
}

// openFrame checks that data has a known type and that type's size, and that its first
// word is zero after the bytes in use. It splits off the word that [appendExpiry] adds.
func openFrame(kind string, shapes []shape, bytesInUse int, data []byte) (fields []byte, x Expiry, _ error) {
	switch {
	case len(data) == 0:
		return nil, 0, fmt.Errorf("empty %s", kind)
	case data[0] == 0 || int(data[0]) >= len(shapes):
		return nil, 0, fmt.Errorf("unknown %s type %d", kind, data[0])
	}
	s := &shapes[data[0]]
	if len(data) == s.size+wordSize && s.optional.has(fieldExpires) {
		x = expiryOfUnixNano(int64(le.Uint64(data[s.size:])))
	}
	switch {
	case len(data) != s.size && x == 0:
		return nil, 0, fmt.Errorf("%s of type %d has %d bytes instead of %d", kind, data[0], len(data), s.size)
	case le.Uint64(data)>>(8*bytesInUse) != 0:
		return nil, 0, fmt.Errorf("%s of type %d has unknown flags", kind, data[0])
	}
	return data[:s.size], x, nil
}

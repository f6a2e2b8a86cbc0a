package exchange

const maxEventSize = 11 * wordSize

// An Event is one result of a command. The fields that its Type does not use are
// zero. Its seq, its time and its command's seq are the journal's to keep.
type Event struct {
	Type   EventType
	Side   Side
	TIF    TIF
	Reason Reason

	// Symbol is zero only in a rejection for [UnknownOrder].
	Symbol Name

	// Account and ID name the order. In a trade they and Side are the taker's.
	Account Name
	ID      uint64

	// Price is zero when a market order is accepted.
	Price Decimal
	// Qty is what is left after a reduction, and what was left at a cancellation.
	Qty Decimal

	// Expires is set when an order with an expiry is accepted.
	Expires Expiry

	// MakerAccount and MakerID name the resting order of a trade.
	MakerAccount Name
	MakerID      uint64

	Tick, Lot Decimal
}

var eventShapes = [...]shape{
	Listed:    {size: 40, required: withSymbol | withSteps},
	Accepted:  {size: 64, required: withSymbol | withOrder | withSide | withQty | withTIF, optional: withPrice | withExpires},
	Trade:     {size: 88, required: withSymbol | withOrder | withSide | withQty | withPrice | withMaker},
	Reduced:   {size: 56, required: withSymbol | withOrder | withQty},
	Replaced:  {size: 64, required: withSymbol | withOrder | withQty | withPrice},
	Cancelled: {size: 56, required: withSymbol | withOrder | withQty | withReason},
	Rejected:  {size: 48, required: withReason, optional: withSymbol | withOrder},
	Halted:    {size: 24, required: withSymbol},
	Resumed:   {size: 24, required: withSymbol},
}

// encode writes ev into b and returns the part that its type uses. But for
// Listed, every event is a prefix of a trade, so a field has one offset.
func (ev *Event) encode(b *[maxEventSize]byte) []byte {
	le.PutUint64(b[:], uint64(ev.Type)|uint64(ev.Side)<<8|uint64(ev.TIF)<<16|uint64(ev.Reason)<<24)
	*(*Name)(b[8:]) = ev.Symbol
	if ev.Type == Listed {
		le.PutUint64(b[24:], uint64(ev.Tick))
		le.PutUint64(b[32:], uint64(ev.Lot))
	} else {
		*(*Name)(b[24:]) = ev.Account
		le.PutUint64(b[40:], ev.ID)
		le.PutUint64(b[48:], uint64(ev.Qty))
		le.PutUint64(b[56:], uint64(ev.Price))
		*(*Name)(b[64:]) = ev.MakerAccount
		le.PutUint64(b[80:], ev.MakerID)
	}
	return appendExpiry(b[:eventShapes[ev.Type].size], ev.Expires)
}

// DecodeEvent decodes the data of an event that an [Engine] emitted. It needs no
// state, so a reader can begin anywhere in history.
func DecodeEvent(data []byte) (Event, error) {
	var ev Event
	err := ev.decode(data)
	return ev, err
}

// decode fills in a zero Event.
func (ev *Event) decode(data []byte) error {
	if err := ev.decodeFields(data); err != nil {
		return err
	}
	return ev.validate()
}

func (ev *Event) decodeFields(data []byte) (err error) {
	if data, ev.Expires, err = openFrame("event", eventShapes[:], 4, data); err != nil {
		return err
	}
	var b [maxEventSize]byte
	copy(b[:], data)
	ev.Type, ev.Side, ev.TIF, ev.Reason = EventType(b[0]), Side(b[1]), TIF(b[2]), Reason(b[3])
	ev.Symbol = Name(b[8:])
	if ev.Type == Listed {
		ev.Tick = Decimal(le.Uint64(b[24:]))
		ev.Lot = Decimal(le.Uint64(b[32:]))
	} else {
		ev.Account = Name(b[24:])
		ev.ID = le.Uint64(b[40:])
		ev.Qty = Decimal(le.Uint64(b[48:]))
		ev.Price = Decimal(le.Uint64(b[56:]))
		ev.MakerAccount = Name(b[64:])
		ev.MakerID = le.Uint64(b[80:])
	}
	return nil
}

func (ev *Event) validate() error {
	var n census
	n.count(fieldSymbol, ev.Symbol != Name{}, ev.Symbol.valid())
	n.count(fieldAccount, ev.Account != Name{}, ev.Account.valid())
	n.count(fieldID, ev.ID != 0, ev.ID <= MaxID)
	n.count(fieldSide, ev.Side != 0, ev.Side <= Sell)
	n.count(fieldTIF, ev.TIF != 0, ev.TIF <= FOK)
	n.count(fieldReason, ev.Reason != 0, isKeyword(reasonWords, ev.Reason) && ev.Reason.cancels() == (ev.Type == Cancelled))
	n.count(fieldPrice, ev.Price != 0, ev.Price.valid())
	n.count(fieldQty, ev.Qty != 0, ev.Qty.valid())
	n.count(fieldExpires, ev.Expires != 0, true)
	n.count(fieldMakerAccount, ev.MakerAccount != Name{}, ev.MakerAccount.valid())
	n.count(fieldMakerID, ev.MakerID != 0, ev.MakerID <= MaxID)
	n.count(fieldTick, ev.Tick != 0, ev.Tick.valid())
	n.count(fieldLot, ev.Lot != 0, ev.Lot.valid())
	return eventShapes[ev.Type].check(ev.Type.String(), n)
}

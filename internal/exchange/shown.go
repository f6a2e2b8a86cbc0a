package exchange

// Is reports whether n is the name that text spells. The zero Name is none.
func (n *Name) Is(text string) bool { return n[0] != 0 && string(n.text()) == text }

// ShowTo returns what a trader may know of an event: nothing of another's event, and of its own
// trade nothing that names the other side, whose account and id are zero.
func ShowTo(account string, data []byte) (shown []byte, ok bool) {
	var ev Event
	switch {
	case ev.decode(data) != nil:
		return nil, false
	case ev.Type != Trade:
		return data, ev.Account.Is(account)
	case ev.Account.Is(account):
		ev.MakerAccount, ev.MakerID = Name{}, 0
	case ev.MakerAccount.Is(account):
		ev.Account, ev.ID = Name{}, 0
	default:
		return nil, false
	}
	return ev.encode(new([maxEventSize]byte)), true
}

// AppendShownJSON is the Definition's EventJSON, but also takes a trade from [ShowTo].
func AppendShownJSON(dst, data []byte) ([]byte, error) {
	var ev Event
	if err := ev.decodeFields(data); err != nil {
		return dst, err
	}
	whole := ev
	if ev.Type == Trade && ev.ID == 0 {
		whole.Account, whole.ID = ev.MakerAccount, ev.MakerID
	} else if ev.Type == Trade && ev.MakerID == 0 {
		whole.MakerAccount, whole.MakerID = ev.Account, ev.ID
	}
	if err := whole.validate(); err != nil {
		return dst, err
	}
	return ev.AppendJSON(dst), nil
}

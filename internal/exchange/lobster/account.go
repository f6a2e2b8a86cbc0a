package lobster

import (
	"strconv"
	"strings"

	"github.com/daybook/daybook/internal/exchange"
)

// The files name no traders, so all bids belong to one account and all asks to another.
var firstAccounts = [...]exchange.Name{exchange.Buy: exchange.MustName("buyers"), exchange.Sell: exchange.MustName("sellers")}

// account returns the account with this number: buyers, buyers.2, buyers.3 and so on.
// NASDAQ uses its ids again each day, and the later accounts let an order keep an id
// that is still taken in the earlier ones.
func account(side exchange.Side, number uint32) exchange.Name {
	name := firstAccounts[side]
	if number > 1 {
		copy(name[len(name.String()):], "."+strconv.FormatUint(uint64(number), 10))
	}
	return name
}

// accountNumber is the inverse of [account]. It reports false for a trader's account.
func accountNumber(side exchange.Side, name exchange.Name) (_ uint32, isImported bool) {
	if name == firstAccounts[side] {
		return 1, true
	}
	_, suffix, _ := strings.Cut(name.String(), ".")
	number, err := strconv.ParseUint(suffix, 10, 32)
	return uint32(number), err == nil && account(side, uint32(number)) == name
}

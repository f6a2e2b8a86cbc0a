package server_test

import (
	exchange "github.com/daybook/daybook/internal/exchange/server"
	"github.com/daybook/daybook/server"
)

// The exchange imports package server, so the tests inside that package can get it only from here.
func init() { server.ExchangeService = exchange.Service }

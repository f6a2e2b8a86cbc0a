package server

import (
	"fmt"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/exchange"
	"github.com/daybook/daybook/internal/tests/must"
)

// BenchmarkOrders leaves out the network, and shares each fsync among many orders, to show the server's own work.
func BenchmarkOrders(b *testing.B) {
	const orders = 1000
	j := must.Get(daybook.Open(b.Context(), b.TempDir(), exchange.Definition(), daybook.Options{Setup: exchange.DefaultSetup().Append(nil)}))
	defer j.Close()
	keys := func(token string) (Caller, bool) { return Caller{Operator: token == "operator", Account: token}, true }
	s := must.Get(New(b.Context(), j, exchange.Definition(), Options{Service: ExchangeService(), Keys: keys}))
	defer s.Close()
	post := func(token, body string) {
		r, w := httptest.NewRequest("POST", commandsPath, strings.NewReader(body)), &httptest.ResponseRecorder{}
		r.Header.Set("Authorization", "Bearer "+token)
		if s.ServeHTTP(w, r); w.Code != 200 {
			b.Fatal("the status is ", w.Code)
		}
	}
	post("operator", listCommand("X"))
	for n := 0; b.Loop(); n++ {
		b.StopTimer()
		side, commands := []string{"buy", "sell"}[n%2], make([]string, orders)
		for i := range commands {
			commands[i] = orderCommand(side, n*orders+i+1, side, fmt.Sprint("100.0", i%10), "100")
		}
		body := "[" + strings.Join(commands, ",") + "]"
		b.StartTimer()
		post(side, body)
	}
	b.ReportMetric(float64(b.Elapsed())/float64(b.N*orders), "ns/order")
}

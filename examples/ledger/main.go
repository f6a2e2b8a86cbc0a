// Ledger is a service that moves money between accounts. docs/embedding.md walks through its
// machine, and docs/service.md through the service.
//
//	go run ./examples/ledger serve
//	curl localhost:8080/v1/inputs -H 'Idempotency-Key: "t1"' -d '{"from":"bank","to":"ann","cents":500}'
//	curl localhost:8080/v1/balances/ann
package main

import (
	"os"

	"github.com/daybook/daybook/cli"
)

func main() {
	os.Exit(cli.Main(definition, cli.Options{Service: service, EventTable: eventTable, Commands: []cli.Command{
		{Name: "post", Summary: "Submit the inputs on standard input, one a line", Writes: true, Run: post},
		{Name: "report", Summary: "Bring each account's activity up to date, and print it", Reads: true, Flags: reportFlags, Run: report},
	}}))
}

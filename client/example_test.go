package client_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/client"
)

func ExampleClient_SubmitOnce() {
	c, err := client.New("http://127.0.0.1:8080", client.Options{Token: os.Getenv("LEDGER_TOKEN")})
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()

	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	result, err := c.SubmitOnce(ctx, "invoice-17", []byte(`{"from":"ann","to":"bob","cents":500}`))
	switch {
	case errors.Is(err, daybook.ErrUnknownOutcome):
		fmt.Println("it may have been applied, so send it again later with the same key")
	case err != nil:
		fmt.Println("it was not applied:", err)
	default:
		fmt.Printf("%s\n", result.Events[0].Data)
	}
}

func ExampleClient_Follow() {
	c, err := client.New("http://127.0.0.1:8080", client.Options{Token: os.Getenv("LEDGER_TOKEN")})
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()

	var stored daybook.Checkpoint // load it from the read model's own store
	for event, err := range c.Follow(context.Background(), stored) {
		if err != nil {
			fmt.Println(err) // after a *daybook.ForkError, start afresh
			break
		}
		fmt.Printf("%s\n", event.Data) // apply it, and store event.Checkpoint in the same transaction
	}
}

package cli_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/cli"
)

// This program has a command of its own, add, beside the operator's. Its main function would
// leave Args unset, and pass the status to os.Exit.
func ExampleMain() {
	dir, err := os.MkdirTemp("", "journal")
	if err != nil {
		log.Panic(err)
	}
	defer os.RemoveAll(dir)

	for _, args := range [][]string{
		{"add", "hello", "--times", "3"},
		{"cursor", "set", "mailer", "3"}, // this would fail without three events
	} {
		cli.Main(definition, cli.Options{Commands: []cli.Command{addCommand()}, Args: append(args, "--dir", dir)})
	}
	// Output:
	// The cursor mailer stands at event 3.
}

func addCommand() cli.Command {
	var times int
	return cli.Command{
		Name: "add", Summary: "Submit one input", Args: []string{"INPUT"}, Writes: true,
		Flags: func(flags *flag.FlagSet) { flags.IntVar(&times, "times", 1, "how often") },
		Run: func(ctx context.Context, call cli.Call) error {
			j, err := daybook.Open(ctx, call.Dir, definition, call.Options)
			if err != nil {
				return err
			}
			for ; times > 0 && err == nil; times-- {
				_, err = j.Submit(ctx, []byte(call.Args[0]))
			}
			return errors.Join(err, j.Close())
		},
	}
}

// This program has a command line of its own, and "shop journal status" is a part of it.
func ExampleMain_subcommand() {
	shop()
	shop("journal", "--version")
	// Output:
	// The shop is open.
	// shop journal version 1.4.0
}

// shop is the program. Its main function is os.Exit(shop(os.Args[1:]...)).
func shop(args ...string) (status int) {
	if len(args) > 0 && args[0] == "journal" {
		return cli.Main(definition, cli.Options{Name: "shop journal", Version: "1.4.0", Args: args[1:]})
	}
	fmt.Println("The shop is open.")
	return 0
}

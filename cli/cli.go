// Package cli gives a program the operator's commands for its own machine: status,
// cat, export, archive, verify, check, digest, cursor, backup, repair, restore and cluster, and serve and key,
// which make it an HTTP service. They are those of the daybook binary, with the same flags,
// settings, JSON and exit statuses.
//
//	func main() {
//		os.Exit(cli.Main(definition, cli.Options{}))
//	}
//
// There are two ways to combine them with a program's own commands. [Options.Commands]
// adds those to this command line. Or a program that already has a command line, built
// with any package, can delegate one of its subcommands by setting [Options.Args].
//
// The package links clients for S3 and Kafka, and those of package server and metrics.
package cli

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/command"
	"github.com/daybook/daybook/internal/recordjson"
	"github.com/daybook/daybook/internal/serve"
	"github.com/daybook/daybook/parquet"
	"github.com/daybook/daybook/server"
)

// Options are the settings of [Main].
type Options struct {
	// Name is the program's name in help and error messages: its file's name by default.
	// With Args it includes the subcommand, as in "ledger journal".
	Name string
	// Summary is the first line of help.
	Summary string
	// Version, if set, is what --version prints.
	Version string

	// Args are the arguments that follow Name. If nil, they are the process's own.
	Args []string
	// Commands are the program's own commands. Each replaces any operator's command of
	// the same name, so a later release that adds a command breaks no program.
	Commands []Command

	// InputTable and EventTable declare the columns that export writes. Without them, a record
	// is one JSON column.
	InputTable, EventTable parquet.Table

	// Service is the machine's own part of serve: its routes, and what accounts may submit and see.
	Service server.Service
	// Setup is the [daybook.Options.Setup] of a journal that serve creates, unless --setup names a
	// file. It is in [Call.Options] too.
	Setup []byte
	// KafkaKey appends the key with which serve --kafka publishes an event. Events of one key stay
	// in order. Without it, all go to one partition.
	KafkaKey func(dst []byte, event daybook.Event) ([]byte, error)
}

// Main runs one command on a journal of def's machine, and returns the status for
// [os.Exit]: 0 for done, 1 if it could not be done, 2 for bad usage or bad input, and
// 3 for damage or divergence.
//
// It takes over the process: it uses the standard streams, cancels the command at the
// first SIGINT or SIGTERM, and ignores SIGPIPE from then on.
//
// cat prints the fields that def's InputJSON and EventJSON give after its own seq,
// input and time. A field that has one of those names gets the prefix "data_". A record
// that they cannot turn into a JSON object is printed as text or base64.
func Main(def daybook.Definition, opts Options) int {
	program := command.Program{
		Name:       cmp.Or(opts.Name, filepath.Base(os.Args[0])),
		Summary:    cmp.Or(opts.Summary, "Operate a journal of the machine "+def.Name),
		Version:    opts.Version,
		Args:       opts.Args,
		Definition: recordjson.GuardAll(def),
		Tables:     command.Tables{Definition: def, Input: opts.InputTable, Events: opts.EventTable},
	}
	if def.Name == "" || def.New == nil {
		fmt.Fprintf(os.Stderr, "%s: cli.Main needs a Definition with a Name and New\n", program.Name)
		return 1
	}
	for _, c := range opts.Commands {
		flags, err := c.check()
		if err != nil {
			fmt.Fprintf(os.Stderr, "%s: cli.Main cannot add the command %q: %v\n", program.Name, c.Name, err)
			return 1
		}
		program.Commands = append(program.Commands, c.constructor(flags, opts.Setup))
	}
	machine := serve.Machine{Service: opts.Service, Setup: opts.Setup, KafkaKey: opts.KafkaKey}
	program.Commands = append(program.Commands, machine.Commands()...)
	return program.Main()
}

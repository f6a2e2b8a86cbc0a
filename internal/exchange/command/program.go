// Package command is the exchange's own part of the command line: demo, load,
// simulate, serve and key.
package command

import (
	"github.com/daybook/daybook/internal/command"
	"github.com/daybook/daybook/internal/exchange"
)

// Program returns the command line of the exchange.
func Program(version string) command.Program {
	return command.Program{
		Name:       "daybook",
		Summary:    "Run an exchange on a journal that keeps, compresses and replays its whole history",
		Version:    version,
		Definition: exchange.Definition(),
		Tables:     command.Tables{Definition: exchange.Definition(), Input: exchange.InputTable(), Events: exchange.EventTable()},
		Commands: append([]command.Constructor{
			command.WithoutJournal(newDemo), newLoad, command.WithoutJournal(newSimulate),
		}, serveCommands()...),
	}
}

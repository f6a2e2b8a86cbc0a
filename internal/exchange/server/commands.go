package server

import (
	"bytes"
	"errors"

	"github.com/daybook/daybook/internal/exchange"
	"github.com/daybook/daybook/server"
)

// commandBytes is the size of the largest encoded command.
const commandBytes = 72

func commandsRoute() server.Route {
	return server.HandleInputs(server.Operation{
		ID: "submit", Path: "/v1/commands", Summary: "Submit a command, or an array of them",
		Description: "The answer comes once the commands are durable. An array is checked whole first, and gives an array. " +
			"A command that the exchange turns down gives 200 and a rejected event. An error's outcome says whether anything may have been applied.",
	}, server.InputFormat{Parse: parseCommands, Noun: "command", Schema: "Command"})
}

func parseCommands(body []byte, add func([]byte) error) (array bool, _ error) {
	encoded := make([]byte, 0, commandBytes)
	addEntry := func(entry *exchange.Entry, malformed error) error {
		if err := checkEntry(entry, malformed); err != nil {
			return err
		}
		return add(entry.Command.Append(encoded))
	}
	switch text := trimStart(body); {
	case len(text) == 0:
		return false, errors.New("the body is empty: send a command as a JSON object, or an array of them")
	case text[0] != '[':
		entry, malformed := exchange.ParseJSON(text)
		return false, addEntry(&entry, malformed)
	default:
		for entry, malformed := range exchange.ParseJSONArray(text) {
			if err := addEntry(&entry, malformed); err != nil {
				return true, err
			}
		}
		return true, nil
	}
}

// parseInput takes a command as the journal stores it, or as JSON. No type of command is a brace.
func parseInput(body []byte) ([]byte, error) {
	var entry exchange.Entry
	var err error
	if text := trimStart(body); bytes.HasPrefix(text, []byte("{")) {
		entry, err = exchange.ParseJSON(text)
	} else if entry.Command, err = exchange.DecodeCommand(body); err == nil && entry.Command.Type == exchange.List {
		err = exchange.CheckNewSymbol(entry.Command.Symbol)
	}
	if err := checkEntry(&entry, err); err != nil {
		return nil, err
	}
	return entry.Command.Append(nil), nil
}

func trimStart(body []byte) []byte {
	const byteOrderMark = "\uFEFF"
	return bytes.TrimLeft(bytes.TrimPrefix(body, []byte(byteOrderMark)), " \t\r\n")
}

// checkEntry takes what a parser gave. The entry's time is dropped later, since the journal stamps each command.
func checkEntry(entry *exchange.Entry, malformed error) error {
	switch {
	case malformed != nil:
		return malformed
	case entry.IsSetup():
		return errors.New("a setup is not a command: a journal gets its setup when it is created")
	case entry.Command.Type == exchange.Expire:
		return errors.New("the exchange sends expire itself: send cancel instead")
	}
	return nil
}

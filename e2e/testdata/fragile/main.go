// Fragile is a service that counts its inputs, and panics halfway through one of them.
package main

import (
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/cli"
)

type counter struct{ inputs int }

func (c *counter) Apply(in daybook.Input, emit func([]byte)) {
	c.inputs++
	emit(fmt.Append(nil, c.inputs))
	if string(in.Data) == "poison" {
		panic("poisoned")
	}
}

func (c *counter) Snapshot() (io.WriterTo, error) {
	return strings.NewReader(fmt.Sprint(c.inputs)), nil
}

func (c *counter) Restore(r io.Reader) error {
	_, err := fmt.Fscan(r, &c.inputs)
	return err
}

func main() {
	def := daybook.Definition{Name: "fragile", New: func([]byte) (daybook.Machine, error) { return new(counter), nil }}
	os.Exit(cli.Main(def, cli.Options{}))
}

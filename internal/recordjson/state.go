package recordjson

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/machine"
)

// State returns a machine's state as one JSON value on one line, whatever its StateJSON does.
func State(def daybook.Definition, m daybook.Machine) (json.RawMessage, error) {
	write := def.StateJSON
	if write == nil {
		write = writeSnapshot
	}
	var written, compact bytes.Buffer
	if err := machine.Isolate(func() error { return write(&written, m) }); err != nil {
		return nil, fmt.Errorf("show the state: %w", err)
	}
	if err := json.Compact(&compact, bytes.ToValidUTF8(written.Bytes(), []byte("\uFFFD"))); err != nil {
		return nil, fmt.Errorf("the machine's StateJSON did not write one JSON value: %w", err)
	}
	return compact.Bytes(), nil
}

func writeSnapshot(w io.Writer, m daybook.Machine) error {
	frozen, err := m.Snapshot()
	if err != nil {
		return err
	}
	var snapshot bytes.Buffer
	if _, err := frozen.WriteTo(&snapshot); err != nil {
		return err
	}
	_, err = fmt.Fprintf(w, `{"base64":"%s"}`, base64.StdEncoding.EncodeToString(snapshot.Bytes()))
	return err
}

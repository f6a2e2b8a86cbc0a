package cli_test

import (
	"bufio"
	"bytes"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/cli"
	"github.com/daybook/daybook/internal/tests/must"
	"github.com/daybook/daybook/server"
)

// A fragile is a counter that panics on one input.
type fragile struct{ counter }

func (f *fragile) Apply(in daybook.Input, emit func([]byte)) {
	if string(in.Data) == "boom" {
		panic("boom")
	}
	f.counter.Apply(in, emit)
}

// served is a program whose accounts may submit and see everything.
func served() int {
	def := definition
	def.New = func([]byte) (daybook.Machine, error) { return new(fragile), nil }
	return cli.Main(def, cli.Options{Setup: []byte("the usual"), Service: server.Service{
		MaySubmit: func(string, []byte) error { return nil },
		Show:      func(_ string, event []byte) ([]byte, bool) { return event, true },
	}})
}

func TestAProgramServesItsMachine(t *testing.T) {
	t.Chdir(t.TempDir())
	var token bytes.Buffer
	key := exec.CommandContext(t.Context(), "served", "key", "--account", "someone.with.a.long.name@example.com")
	key.Stderr = &token
	must.Do(os.WriteFile("keys.toml", must.Get(key.Output()), 0o600))

	serve := exec.CommandContext(t.Context(), "served", "serve", "--listen", "127.0.0.1:0", "--keys", "keys.toml", "--segment-size", "4KiB")
	stdout := must.Get(serve.StdoutPipe())
	must.Do(serve.Start())
	url := strings.Fields(must.Get(bufio.NewReader(stdout).ReadString('\n')))[2]
	want := func(method, path, body, text string) {
		t.Helper()
		request := must.Get(http.NewRequestWithContext(t.Context(), method, url+path, strings.NewReader(body)))
		request.Header.Set("Authorization", "Bearer "+strings.TrimSpace(token.String()))
		response, err := http.DefaultClient.Do(request)
		must.Succeed(t, err)
		defer response.Body.Close()
		if got := must.Get(io.ReadAll(response.Body)); !bytes.Contains(got, []byte(text)) {
			t.Errorf("%s %s gave %s, without %s", method, path, got, text)
		}
	}
	want("POST", "/v1/inputs", "abc", `"total":3}`)
	want("POST", "/v1/inputs", "boom", `"code":"panicked"`)
	want("POST", "/v1/inputs", "de", `"total":5}`)
	want("GET", "/metrics", "", "daybook_journal_up 1")
	want("GET", "/openapi.json", "", "`served key`")
	must.Do(serve.Process.Signal(syscall.SIGTERM))
	must.Do(serve.Wait())

	inputs := must.Get(exec.CommandContext(t.Context(), "served", "cat", "input").Output())
	if !bytes.Contains(inputs, []byte("the usual")) || bytes.Count(inputs, []byte("\n")) != 3 || len(must.Get(filepath.Glob("journal/panics/*.input"))) != 1 {
		t.Errorf("the journal holds %s", inputs)
	}
}

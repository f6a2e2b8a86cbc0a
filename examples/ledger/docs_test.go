package main

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/daybook/daybook/internal/tests/sweep"
)

// TestMain puts this binary on the PATH as ledger.
func TestMain(m *testing.M) {
	// The race detector would otherwise sleep for a second as each run of it exits.
	os.Setenv("GORACE", "atexit_sleep_ms=0 "+os.Getenv("GORACE"))
	testscript.Main(m, map[string]func(){"ledger": main})
}

var pages = []string{"docs/embedding.md", "docs/service.md"}

// blocks returns a page's code blocks of one language.
func blocks(t *testing.T, name, language string) (found []string) {
	t.Helper()
	page, err := os.ReadFile(filepath.Join("../..", name))
	if err != nil {
		t.Fatal(err)
	}
	for _, match := range regexp.MustCompile("(?ms)^```"+language+"\n(.*?)^```$").FindAllSubmatch(page, -1) {
		found = append(found, string(match[1]))
	}
	if len(found) == 0 {
		t.Fatalf("%s has no %s block", name, language)
	}
	return found
}

// Each Go block names its file in its first line. Each of its paragraphs is in that file.
func TestDocsShowTheSource(t *testing.T) {
	for _, block := range slices.Concat(blocks(t, pages[0], "go"), blocks(t, pages[1], "go")) {
		name, code, _ := strings.Cut(block, "\n")
		source, err := os.ReadFile(filepath.Join("../..", strings.TrimPrefix(name, "// ")))
		if err != nil {
			t.Fatal(err)
		}
		for paragraph := range strings.SplitSeq(strings.TrimSpace(code), "\n\n") {
			if !strings.Contains(string(source), "\n"+paragraph+"\n") {
				t.Errorf("%s does not have\n%s", name, paragraph)
			}
		}
	}
}

func TestDocsShowWhatHappens(t *testing.T) {
	for _, page := range pages {
		t.Run(page, func(t *testing.T) {
			t.Parallel()
			runSession(t, blocks(t, page, "console"))
		})
	}
}

func TestReadmeShowsAWorkingService(t *testing.T) {
	sweep.OnlyInFull(t)
	bin := t.TempDir()
	source := filepath.Join(bin, "main.go")
	if err := os.WriteFile(source, []byte(blocks(t, "README.md", "go")[1]), 0o600); err != nil {
		t.Fatal(err)
	}
	if out, err := exec.CommandContext(t.Context(), "go", "build", "-o", filepath.Join(bin, "desk"), source).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	t.Setenv("PATH", bin+string(os.PathListSeparator)+os.Getenv("PATH"))
	runSession(t, blocks(t, "README.md", "console"))
}

// runSession runs a page's commands in order, in one folder. In their output … stands for
// anything. A command that ends with & is a server, which gets a free port in place of 8080.
func runSession(t *testing.T, session []string) {
	dir, address := t.TempDir(), ""
	for _, step := range strings.Split("\n"+strings.Join(session, ""), "\n$ ")[1:] {
		line, want, _ := strings.Cut(strings.ReplaceAll(strings.TrimSpace(step), "\\\n", ""), "\n")
		if serve, ok := strings.CutSuffix(line, " &"); ok {
			address = startServer(t, dir, serve)
			continue
		}
		cmd := exec.CommandContext(t.Context(), "sh", "-c", `curl() { command curl -q -sS --noproxy '*' "$@"; }; `+strings.ReplaceAll(line, "localhost:8080", address))
		cmd.Dir = dir
		got, err := cmd.CombinedOutput()
		pattern := `(?s)\A` + strings.ReplaceAll(regexp.QuoteMeta(want), "…", ".*") + `\n?\z`
		if (err != nil) != strings.HasPrefix(want, "ledger: ") || !regexp.MustCompile(pattern).Match(got) {
			t.Fatalf("$ %s\ngave %v and\n%s\nwant\n%s", line, err, got, want)
		}
	}
}

// startServer runs a command until the test ends, and returns the address that it listens on.
func startServer(t *testing.T, dir, line string) string {
	if _, err := exec.LookPath("curl"); err != nil {
		t.Skip("the page's commands need curl")
	}
	cmd := exec.CommandContext(t.Context(), "sh", "-c", "exec "+line+" --listen 127.0.0.1:0")
	cmd.Dir, cmd.Stderr = dir, t.Output()
	out := bufio.NewReader(get(cmd.StdoutPipe()))
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() }) // the end of the test's context has killed it
	first, err := out.ReadString('\n')
	address, ok := strings.CutPrefix(strings.TrimSpace(first), "listening on http://")
	if !ok {
		t.Fatalf("%s printed %q: %v", line, first, err)
	}
	return address
}

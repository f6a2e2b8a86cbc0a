package command

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"

	"golang.org/x/term"
)

// A console is standard error, which messages share with a progress bar.
type console struct {
	file       *os.File
	isTerminal bool
}

func newConsole(file *os.File) *console {
	return &console{file: file, isTerminal: term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb"}
}

// println writes over any progress bar, which draws itself again below.
func (c *console) println(text string) {
	const eraseLine = "\r\x1b[K"
	if c.isTerminal {
		text = eraseLine + text
	}
	fmt.Fprintln(c.file, withoutSecrets(text))
}

// A logHandler prints warnings for a person: a sentence, then one detail on each line.
type logHandler struct {
	program string
	console *console
	attrs   []slog.Attr
}

func (h *logHandler) Enabled(_ context.Context, level slog.Level) bool {
	return level >= slog.LevelWarn
}

func (h *logHandler) Handle(_ context.Context, r slog.Record) error {
	var text strings.Builder
	fmt.Fprintf(&text, "%s: warning: %s", h.program, r.Message)
	detail := func(attr slog.Attr) bool {
		value := strings.ReplaceAll(attr.Value.Resolve().String(), "\n", "\n    ")
		fmt.Fprintf(&text, "\n  %s: %s", strings.ReplaceAll(attr.Key, "_", " "), value)
		return true
	}
	for _, attr := range h.attrs {
		detail(attr)
	}
	r.Attrs(detail)
	h.console.println(text.String())
	return nil
}

func (h *logHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return &logHandler{program: h.program, console: h.console, attrs: slices.Concat(h.attrs, attrs)}
}

// WithGroup ignores the group, whose name would tell a person nothing.
func (h *logHandler) WithGroup(string) slog.Handler { return h }

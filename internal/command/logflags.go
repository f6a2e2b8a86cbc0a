package command

import (
	"io"
	"log/slog"

	"github.com/spf13/pflag"
)

// LogFlags are the settings of a command that runs as a service. Its log is read by
// programs, a line at a time, where other commands warn a person.
type LogFlags struct {
	format, level string
}

// AddLogFlags adds the flags, which are read into the result.
func AddLogFlags(flags *pflag.FlagSet) *LogFlags {
	l := &LogFlags{format: "text", level: "info"}
	flags.Var(Choice(&l.format, "text", "json"), "log-format", "how to write the log: text or json")
	flags.Var(Choice(&l.level, "debug", "info", "warn", "error"), "log-level", "the lowest level that is logged: debug, info, warn or error")
	MarkSettings(flags, "log-format", "log-level")
	return l
}

// Logger returns a logger that writes to w.
func (l *LogFlags) Logger(w io.Writer) *slog.Logger {
	levels := map[string]slog.Level{"debug": slog.LevelDebug, "info": slog.LevelInfo, "warn": slog.LevelWarn, "error": slog.LevelError}
	opts := &slog.HandlerOptions{Level: levels[l.level]}
	if l.format == "json" {
		return slog.New(slog.NewJSONHandler(w, opts))
	}
	return slog.New(slog.NewTextHandler(w, opts))
}

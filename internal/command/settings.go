package command

import (
	"cmp"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/daybook/daybook/internal/tomlfile"
)

const (
	configFlag        = "config"
	settingAnnotation = "daybook.setting"
	givenAnnotation   = "daybook.given"

	maxConfigBytes = 1 << 20
)

// MarkSettings lets the named flags be set by a DAYBOOK_ variable or the --config
// file as well. It is for flags that describe a deployment. Those that say what to do
// this once, like --to, must never come from a forgotten variable.
func MarkSettings(flags *pflag.FlagSet, names ...string) {
	for _, name := range names {
		flags.Lookup(name).Annotations = map[string][]string{settingAnnotation: nil}
	}
}

// isSetting is false for a flag that a program has defined itself under a setting's name.
func isSetting(flags *pflag.FlagSet, name string) bool {
	f := flags.Lookup(name)
	if f == nil {
		return false
	}
	_, ok := f.Annotations[settingAnnotation]
	return ok
}

// settingText returns a setting's value, or "" if the command has no such setting.
func settingText(flags *pflag.FlagSet, name string) string {
	if !isSetting(flags, name) {
		return ""
	}
	return flags.Lookup(name).Value.String()
}

// Given reports whether the user has set a flag, in any of the three ways.
func Given(flags *pflag.FlagSet, name string) bool {
	f := flags.Lookup(name)
	_, given := f.Annotations[givenAnnotation]
	return given || f.Changed
}

func settingsOf(flags *pflag.FlagSet) []*pflag.Flag {
	var settings []*pflag.Flag
	flags.VisitAll(func(f *pflag.Flag) {
		if isSetting(flags, f.Name) {
			settings = append(settings, f)
		}
	})
	return settings
}

func variableFor(flag string) string {
	return "DAYBOOK_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

// applySettings gives each setting that is not on the command line the value of its
// variable, or else the file's. Such a flag does not count as Changed.
func applySettings(cmd *cobra.Command) error {
	path := cmp.Or(cmd.Flag(configFlag).Value.String(), os.Getenv(variableFor(configFlag)))
	file, err := readConfig(path, settingNames(cmd.Root()))
	if err != nil {
		return err
	}
	for _, f := range settingsOf(cmd.Flags()) {
		variable := variableFor(f.Name)
		text, source := os.Getenv(variable), variable
		inFile, isInFile := file[f.Name]
		if f.Changed || text == "" && !isInFile {
			continue
		}
		if text == "" {
			text, source = string(inFile), f.Name+" in "+path
		}
		if err := f.Value.Set(text); err != nil {
			return Usagef("invalid value %q for %s: %w", text, source, err)
		}
		f.Annotations[givenAnnotation] = nil
	}
	return nil
}

// settingNames lists every command's settings, since one file serves them all.
func settingNames(root *cobra.Command) []string {
	var names []string
	for _, cmd := range commandTree(root) {
		for _, f := range settingsOf(cmd.LocalFlags()) {
			names = append(names, f.Name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// A scalar is a TOML string, number or boolean, as it would be typed after a flag.
type scalar string

func (s *scalar) UnmarshalText(text []byte) error {
	*s = scalar(text)
	return nil
}

// readConfig returns a file's values by flag name. An empty path gives none.
func readConfig(path string, known []string) (map[string]scalar, error) {
	if path == "" {
		return nil, nil
	}
	data, err := ReadFile(path, maxConfigBytes)
	if err != nil {
		return nil, Usagef("cannot read the settings: %w", err)
	}
	keys, meta, err := tomlfile.Decode(data)
	if err != nil {
		return nil, Usagef("cannot read the settings in %s: %w", path, err)
	}
	values := make(map[string]scalar)
	for _, key := range slices.Sorted(maps.Keys(keys)) {
		name := strings.ReplaceAll(key, "_", "-")
		if !slices.Contains(known, name) {
			return nil, Advise(Usagef("unknown key %q in %s", key, path), "The keys are "+strings.Join(known, ", ")+".")
		}
		if _, twice := values[name]; twice {
			return nil, Usagef("%s is set twice in %s", name, path)
		}
		var value scalar
		if meta.PrimitiveDecode(keys[key], &value) != nil {
			return nil, Usagef("%s in %s must be one string, number or boolean", key, path)
		}
		values[name] = value
	}
	return values, nil
}

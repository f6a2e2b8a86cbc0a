package command

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/daybook/daybook/internal/codec"
)

// A value is a flag that is checked as it is parsed, so that the command line, a
// variable and the settings file all meet the same rule.
type value[T comparable] struct {
	target *T
	// kind is what help calls the flag's argument.
	kind  string
	parse func(string) (T, error)
}

func (v value[T]) Type() string { return v.kind }

// String is empty for the zero value, for which help then shows no default.
func (v value[T]) String() string {
	if zero := new(T); *v.target == *zero {
		return ""
	}
	return fmt.Sprint(*v.target)
}

func (v value[T]) Set(text string) error {
	parsed, err := v.parse(text)
	if err == nil {
		*v.target = parsed
	}
	return err
}

// Number is a flag for a whole number from least to most. Unlike pflag's own, it
// does not take 010 for octal.
func Number[T integer](target *T, least, most T) pflag.Value {
	return value[T]{target, "N", func(text string) (T, error) { return parseNumber(text, least, most) }}
}

func parseNumber[T integer](text string, least, most T) (T, error) {
	n, err := strconv.ParseUint(strings.ReplaceAll(text, "_", ""), 10, 64)
	switch {
	case errors.Is(err, strconv.ErrRange), err == nil && n > uint64(most):
		return 0, fmt.Errorf("it must be at most %d", most)
	case err != nil, n < uint64(least):
		return 0, fmt.Errorf("it must be a whole number, %d or more", least)
	}
	return T(n), nil
}

func sizeValue(target *int64, least, most int64) pflag.Value {
	return value[int64]{target, "SIZE", func(text string) (int64, error) {
		size, err := parseSize(text)
		if err == nil && (size < least || size > most) {
			err = fmt.Errorf("it must be from %s to %s", Size(least), Size(most))
		}
		return size, err
	}}
}

// Duration is a flag for a time of 0 or more.
func Duration(target *time.Duration) pflag.Value {
	return value[time.Duration]{target, "TIME", func(text string) (time.Duration, error) {
		d, err := time.ParseDuration(text)
		if err != nil || d < 0 {
			return 0, errors.New("write a time as 30s, 5m or 1h")
		}
		return d, nil
	}}
}

func codecValue(target *string) pflag.Value {
	return value[string]{target, "NAME", func(text string) (string, error) {
		name := strings.ToLower(text)
		_, err := codec.Named(name)
		return name, err
	}}
}

// dirValue refuses the empty name that an unset shell variable gives, which would
// stand for the working directory.
func dirValue(target *string) pflag.Value {
	return value[string]{target, "DIR", parseDir}
}

func parseDir(text string) (string, error) {
	if text == "" {
		return "", errors.New("name a folder")
	}
	return text, nil
}

// folderValue also refuses a URL, which would become a folder named "s3:".
func folderValue(target *string) pflag.Value {
	return value[string]{target, "DIR", func(text string) (string, error) {
		if urlScheme.MatchString(text) {
			return "", errors.New("name a folder, and not a URL")
		}
		return parseDir(text)
	}}
}

// File is a flag for a file's name. It refuses the empty one that an unset shell
// variable gives, which would turn off whatever the file is for.
func File(target *string) pflag.Value {
	return value[string]{target, "FILE", func(text string) (string, error) {
		if text == "" {
			return "", errors.New("name a file")
		}
		return text, nil
	}}
}

// Choice is a flag for one of some words, which are in lower case.
func Choice(target *string, words ...string) pflag.Value {
	return value[string]{target, "NAME", func(text string) (string, error) {
		if text = strings.ToLower(text); !slices.Contains(words, text) {
			return "", errors.New("it must be one of " + strings.Join(words, ", "))
		}
		return text, nil
	}}
}

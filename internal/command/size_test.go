package command

import (
	"strings"
	"testing"
)

func TestParseSize(t *testing.T) {
	for text, want := range map[string]int64{
		"0": 0, "4096": 4096, "010": 10, "12B": 12, "64KiB": 64 << 10, "64 mib": 64 << 20, "1GB": 1e9, "1.5GiB": 3 << 29,
	} {
		if got, err := parseSize(text); got != want || err != nil {
			t.Errorf("parseSize(%q) = %d, %v, want %d", text, got, err, want)
		}
	}
	for text, want := range map[string]string{
		"": "write a size", "-1": "write a size", "1,024": "write a size", "3 apples": "write a size",
		"64k": "64KiB or 64KB", "0.1KiB": "whole number", "9999999TiB": "too large",
	} {
		if _, err := parseSize(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("parseSize(%q) gives the error %v, want %q", text, err, want)
		}
	}
}

func TestSize(t *testing.T) {
	for bytes, want := range map[int64]string{0: "0 B", 1023: "1023 B", 1536: "1.5 KiB", 1<<20 - 1: "1 MiB", 64 << 20: "64 MiB"} {
		if got := Size(bytes); got != want {
			t.Errorf("Size(%d) = %q, want %q", bytes, got, want)
		}
	}
}

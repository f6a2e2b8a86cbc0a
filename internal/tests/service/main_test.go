package service

import (
	"log/slog"
	"testing"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler)) // a reader warns there while a bucket is down
	goleak.VerifyTestMain(m)
}

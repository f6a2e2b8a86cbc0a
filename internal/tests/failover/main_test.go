package failover

import (
	"testing"

	"go.uber.org/goleak"

	"github.com/daybook/daybook/internal/tests/sweep"
)

func TestMain(m *testing.M) {
	sweep.CollectSeldom()
	goleak.VerifyTestMain(m)
}

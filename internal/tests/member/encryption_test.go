package member

import (
	"bytes"
	"errors"
	"maps"
	"testing"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/tests/fixture"
	"github.com/daybook/daybook/internal/tests/must"
)

func withKeys(keys daybook.Keyring) settings {
	s := keepNone
	s.keys = keys
	return s
}

func TestAMemberWithoutTheKeyWritesNothing(t *testing.T) {
	cluster(t, func(t *testing.T, origin string, b *fixture.Bucket) {
		old, told, untold := join(t, origin, b, withKeys(fixture.Keyring("new"))), join(t, origin, b, keepNone), join(t, origin, b, keepNone)
		stepDown := old.lead()
		apply(100, old, told, untold)
		settle()
		must.Succeed(t, told.follow(old))
		stepDown()
		objects := b.Clone().Objects

		for _, next := range []*member{told, untold} {
			stepDown = next.lead()
			apply(200, next)
			next.snapshot()
			_, err := next.Archive(t.Context())
			must.Fail(t, err, daybook.ErrEncryptionKey)
			must.Succeed(t, next.sequencer.Err())
			stepDown()
			must.Equal(t, "that the bucket is unchanged", maps.EqualFunc(b.Clone().Objects, objects, bytes.Equal), true)
		}
		_, errBackup := told.link.ReaderOf(told.dir).Backup(t.Context(), t.TempDir(), daybook.BackupOptions{})
		told.close()
		_, errStart := told.start(keepNone)
		if !errors.Is(errBackup, daybook.ErrEncryptionKey) || !errors.Is(errStart, daybook.ErrEncryptionKey) {
			t.Errorf("a backup gives %v, and a start %v", errBackup, errStart)
		}
	})
}

func TestASuccessorKeepsTheRecipientsThatItNeverHeardOf(t *testing.T) {
	cluster(t, func(t *testing.T, origin string, b *fixture.Bucket) {
		old, next := join(t, origin, b, withKeys(fixture.Keyring("new", "recovery"))), join(t, origin, b, withKeys(fixture.Keyring("new")))
		stepDown := old.lead()
		apply(100, old, next)
		settle()
		stepDown()

		defer next.lead()()
		apply(200, next)
		next.snapshot()
		must.Get(next.Archive(t.Context()))
		settle()
		from := b.Remote()
		from.Keyring = fixture.Keyring("recovery")
		r := must.Get(daybook.OpenBucketReader(t.Context(), from))
		defer r.Close()
		fixture.WantWhole(t, r.Reader, 200)
	})
}

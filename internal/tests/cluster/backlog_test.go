package cluster

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/daybook/daybook/internal/tests/must"
	"github.com/daybook/daybook/internal/vfs/simfs"
)

func TestLeaderHeedsTheArchiverOfAFollowerOnlyWhileThatMoves(t *testing.T) {
	inWorld(t, 3, func(w *world) {
		w.opts.MaxBacklog = 32 << 10
		leader, followers := w.startAll()
		slow := followers[0]
		syncsArchive := func(op simfs.Op) bool { return op.Kind == simfs.Sync && strings.Contains(op.Path, "/archive/") }
		slow.setTrouble(func(op simfs.Op) simfs.Fault {
			if syncsArchive(op) {
				time.Sleep(300 * time.Millisecond)
			}
			return simfs.None
		})
		w.write(leader, 1500)
		w.eventually("the leader goes by the follower's archiver", func() error {
			if behind := leader.node().WriterStatus().Behind; len(behind) != 1 || behind[0].Of != "archive:"+slow.name {
				return fmt.Errorf("it goes by %v", behind)
			}
			return nil
		})
		release := slow.hang(syncsArchive)
		time.Sleep(4 * time.Second)
		must.Equal(w, "the backlogs that limit inputs", len(leader.node().WriterStatus().Behind), 0)
		release()
		w.finish()
	})
}

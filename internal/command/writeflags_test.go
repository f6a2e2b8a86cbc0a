package command

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/spf13/pflag"

	"github.com/daybook/daybook"
)

func TestWriteFlagsTellOffFromDefault(t *testing.T) {
	for args, want := range map[string]daybook.Options{
		"": {SnapshotEvery: 1_000_000, SnapshotInterval: 5 * time.Minute, SnapshotShare: 5},
		"--min-free 0 --snapshot-every 0 --snapshot-interval 0 --snapshot-share 0":    {MinFree: -1, SnapshotEvery: -1, SnapshotInterval: -1, SnapshotShare: -1},
		"--min-free 1KB --snapshot-every 7 --snapshot-interval 1s --snapshot-share 9": {MinFree: 1000, SnapshotEvery: 7, SnapshotInterval: time.Second, SnapshotShare: 9},
	} {
		flags := pflag.NewFlagSet("", pflag.ContinueOnError)
		write := AddWriteFlags(flags)
		if err := flags.Parse(strings.Fields(args)); err != nil {
			t.Fatal(err)
		}
		got := write.Options(&App{})
		if got.Remote.Connect = nil; !reflect.DeepEqual(got, want) {
			t.Errorf("%q\n got %+v\nwant %+v", args, got, want)
		}
	}
}

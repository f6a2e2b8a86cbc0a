package main

import (
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/daybook/daybook/internal/tests/must"
	"github.com/daybook/daybook/internal/tests/sweep"
)

// The mount of a single file goes on showing the old file once an editor has replaced it,
// and SIGHUP would then revoke nothing.
func TestComposeMountsTheFolderOfTheKeys(t *testing.T) {
	t.Parallel()
	text, err := os.ReadFile(filepath.Join("..", "..", "deploy", "compose.yaml"))
	must.Succeed(t, err)
	keys := regexp.MustCompile(`--keys, ([^,\]]+)`).FindStringSubmatch(string(text))
	if keys == nil {
		t.Fatal("the service has no --keys")
	}
	if folder := path.Dir(keys[1]); !strings.Contains(string(text), "target: "+folder+"\n") {
		t.Errorf("nothing is mounted at %s", folder)
	}
}

func TestTheImageIsBuiltFromEveryPackageThatItNeeds(t *testing.T) {
	sweep.OnlyInFull(t)
	allowed := string(must.Get(os.ReadFile(filepath.Join("..", "..", "deploy", "Dockerfile.dockerignore"))))
	for pkg := range strings.FieldsSeq(string(must.Get(exec.Command("go", "list", "-deps").Output()))) {
		rest, ours := strings.CutPrefix(pkg, "github.com/daybook/daybook/")
		if folder, _, _ := strings.Cut(rest, "/"); ours && !strings.Contains(allowed, "\n!"+folder+"\n") {
			t.Fatalf("Dockerfile.dockerignore keeps %s from the builder", folder)
		}
	}
}

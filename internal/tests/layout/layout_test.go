package layout

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/tests/must"
)

const module = "github.com/daybook/daybook"

// layers is the table in docs/architecture.md. A name stands for the packages below it too.
var layers = []string{
	"internal/tests/must", "internal/tests/sweep",
	"internal/timestamp", "internal/retry", "internal/cores", "internal/vfs", "internal/segment", "internal/record", "internal/pruned", "internal/idempotency", "internal/codec",
	"internal/crypt", "internal/wal", "internal/remote", "internal/history", "internal/timeindex", "internal/digest", "internal/copies", "internal/logtest",
	"internal/snapshot", "internal/cursor", "internal/journal", "internal/subscription", "internal/machine", "internal/commit",
	"internal/replica", "internal/tiering", "internal/admin", "internal/link",
	"seglog", ".", "client", "keyring", "internal/peerfs", "internal/heal", "internal/peer", "internal/raftlog", "internal/consensus", "internal/quorum", "cluster",
	"internal/tests", "kafka", "s3", "internal/s3test", "metrics", "daybooktest", "internal/console",
	"internal/recordjson", "internal/tomlfile", "internal/keys", "internal/connlimit", "internal/loopback", "internal/quota", "internal/tail",
	"internal/span", "internal/parquetfile", "parquet",
	"internal/timeline", "server", "internal/command", "internal/serve", "cli",
	"internal/exchange", "internal/golden", "cmd", "examples", "packaging",
}

// coreModules are all that the layers up to the root may use from outside, and so all that
// a program which embeds Daybook has to link.
var coreModules = []string{"github.com/cenkalti/backoff/v5", "github.com/klauspost/compress", "golang.org/x/sys"}

// clientModules are all that package client may use from outside. Its layer comes right after
// the root's, so it cannot import the server either.
var clientModules = []string{"github.com/tmaxmax/go-sse"}

func under(name string) func(string) bool {
	return func(parent string) bool { return name == parent || strings.HasPrefix(name, parent+"/") }
}

// sources parses this module's files, but for tests, by their paths.
func sources(t *testing.T) map[string]*ast.File {
	t.Chdir("../../..")
	files := map[string]*ast.File{}
	must.Do(filepath.WalkDir(".", func(name string, d fs.DirEntry, err error) error {
		switch {
		case err != nil, name == ".":
		case d.IsDir():
			if _, err := os.Stat(filepath.Join(name, "go.mod")); err == nil || name[0] == '.' || name == "vendor" || d.Name() == "testdata" {
				return fs.SkipDir
			}
		case strings.HasSuffix(name, ".go") && !strings.HasSuffix(name, "_test.go"):
			files[filepath.ToSlash(name)], err = parser.ParseFile(token.NewFileSet(), name, nil, parser.SkipObjectResolution)
		}
		return err
	}))
	return files
}

func TestPackagesImportOnlyThoseAboveThem(t *testing.T) {
	for name, file := range sources(t) {
		layer := slices.IndexFunc(layers, under(path.Dir(name)))
		if layer < 0 {
			t.Errorf("%s is in none of the layers", name)
			continue
		}
		for _, spec := range file.Imports {
			imported := must.Get(strconv.Unquote(spec.Path.Value))
			host, _, _ := strings.Cut(imported, "/")
			if rest, ours := strings.CutPrefix(imported, module); ours {
				if slices.IndexFunc(layers, under(path.Join(".", rest))) > layer {
					t.Errorf("%s imports %s, which is in a later layer", name, imported)
				}
			} else if strings.Contains(host, ".") && layer <= slices.Index(layers, ".") && !slices.ContainsFunc(coreModules, under(imported)) {
				t.Errorf("%s imports %s, which every user would then link", name, imported)
			} else if strings.Contains(host, ".") && layers[layer] == "client" && !slices.ContainsFunc(clientModules, under(imported)) {
				t.Errorf("%s imports %s, which every client would then link", name, imported)
			}
		}
	}
}

// A type that a public package shows can never change, so it must be its own, Go's or Prometheus's.
func TestExportedTypesAreOurOwn(t *testing.T) {
	for name, file := range sources(t) {
		if file.Name.Name == "main" || strings.HasPrefix(name, "internal/") {
			continue
		}
		allowed := map[string]bool{"prometheus": file.Name.Name == "metrics", "daybook": true, "server": true, "cluster": true, "parquet": true}
		for _, spec := range file.Imports {
			if imported := must.Get(strconv.Unquote(spec.Path.Value)); !strings.Contains(imported, ".") {
				allowed[path.Base(imported)] = true
			}
		}
		ast.FileExports(file)
		ast.Inspect(file, func(n ast.Node) bool {
			switch n := n.(type) {
			case *ast.FuncDecl:
				n.Body = nil
				return n.Recv == nil || ast.IsExported(strings.TrimPrefix(types.ExprString(n.Recv.List[0].Type), "*"))
			case *ast.ValueSpec:
				n.Values = nil
			case *ast.SelectorExpr:
				if shown := types.ExprString(n); !allowed[types.ExprString(n.X)] && shown != "segment.DamageError" && shown != "pruned.Error" {
					t.Errorf("%s exports %s", name, shown)
				}
			}
			return true
		})
	}

	// That one is an alias, so what it gains in its own package is public without showing.
	damage := reflect.TypeFor[*daybook.DamageError]()
	must.Equal(t, "the number of DamageError's methods", damage.NumMethod(), 1)
	must.Equal(t, "the number of its fields", damage.Elem().NumField(), 4)
}

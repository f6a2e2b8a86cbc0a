package e2e

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// A source is a package that can be unpacked into a folder, with no need to be root and
// no daemon left running.
type source struct {
	pkg     string
	fetcher string // the program that fetches it
	fetch   func(t *testing.T, fetcher, pkg, dir string)
	bin     string // where its programs are
}

func conda(pkg string) source { return source{pkg, "micromamba", fetchConda, "bin"} }

// debian gives the version that the machine's release is pinned to.
func debian(pkg string) source { return source{pkg, "apt-get", fetchDebian, "usr/bin"} }

var sources = map[string]source{
	"docker-compose": conda("docker-compose=5.5.1"),
	"duckdb":         conda("duckdb-cli=1.5.1"),
	"weed":           conda("seaweedfs=4.18"),
	// conda-forge's Prometheus has no promtool.
	"prometheus": debian("prometheus"),
	"promtool":   debian("prometheus"),
}

// tool returns the path of a program. One that is not on PATH is fetched if it has a
// source, and otherwise fails the test.
func tool(t *testing.T, name string) string {
	t.Helper()
	if path, err := exec.LookPath(name); err == nil {
		return path
	}
	s, ok := sources[name]
	if !ok {
		t.Fatalf("%s is not on PATH: install it, as e2e/README.md describes", name)
	}
	dir := fetchOnce(t, strings.Replace(s.pkg, "=", "-", 1), func(dir string) {
		fetcher, err := exec.LookPath(s.fetcher)
		if err != nil {
			t.Fatalf("%s is not on PATH, nor is %s, which could fetch the package %s: install one of the two", name, s.fetcher, s.pkg)
		}
		s.fetch(t, fetcher, s.pkg, dir)
	})
	path, err := exec.LookPath(filepath.Join(dir, s.bin, name))
	if err != nil {
		t.Fatalf("%s is not on PATH, and the package %s does not have it: install it", name, s.pkg)
	}
	return path
}

func fetchConda(t *testing.T, micromamba, pkg, dir string) {
	start(t, nil, micromamba, "create", "--yes", "--quiet", "--prefix", dir, "--override-channels", "--channel", "conda-forge", pkg).wait(0)
}

func fetchDebian(t *testing.T, apt, pkg, dir string) {
	const script = `cd "$1" && "$2" download "$3" && dpkg-deb --extract ./*.deb "$4"`
	start(t, nil, "sh", "-c", script, "sh", t.TempDir(), apt, pkg, dir).wait(0)
}

// fetchOnce returns a folder under .tools, which fetch has made now or in an earlier run.
func fetchOnce(t *testing.T, name string, fetch func(dir string)) string {
	t.Helper()
	dir, err := filepath.Abs(filepath.Join("..", ".tools", name))
	must(t, err)
	mark := filepath.Join(dir, ".fetched")
	if _, err := os.Stat(mark); !errors.Is(err, fs.ErrNotExist) {
		must(t, err)
		return dir
	}
	t.Logf("fetching %s", dir)
	must(t, os.RemoveAll(dir)) // what an interrupted fetch left
	must(t, os.MkdirAll(filepath.Dir(dir), 0o755))
	fetch(dir)
	must(t, os.WriteFile(mark, nil, 0o644))
	return dir
}

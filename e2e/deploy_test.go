package e2e

import (
	"os"
	"path/filepath"
	"testing"
)

// TestDeploy checks the files in deploy/ as far as that goes without a Docker engine.
func TestDeploy(t *testing.T) {
	// promtool wants the token that prometheus.yml names, so the checks run on a copy.
	dir := t.TempDir()
	must(t, os.CopyFS(dir, os.DirFS(filepath.Join("..", "deploy"))))
	file := func(name string) string { return filepath.Join(dir, name) }
	must(t, os.WriteFile(file("metrics.token"), []byte("token\n"), 0o600))
	for name, args := range map[string][]string{
		"alerts":             {"promtool", "check", "rules", file("alerts.yml")},
		"alerts run":         {"promtool", "test", "rules", file("alerts_test.yml")},
		"prometheus":         {"promtool", "check", "config", file("prometheus.yml")},
		"compose":            {"docker-compose", "--file", file("compose.yaml"), "config", "--quiet"},
		"cluster prometheus": {"promtool", "check", "config", file("prometheus.cluster.yml")},
		"cluster compose":    {"docker-compose", "--file", file("compose.cluster.yaml"), "config", "--quiet"},
	} {
		t.Run(name, func(t *testing.T) { start(t, nil, tool(t, args[0]), args[1:]...).wait(0) })
	}
}

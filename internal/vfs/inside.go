package vfs

import "path/filepath"

// Inside reports whether path is the folder dir or lies below it, and gives path with its links
// followed. Neither needs to exist.
func Inside(dir, path string) (resolved string, inside bool) {
	resolved = resolve(path)
	rel, err := filepath.Rel(resolve(dir), resolved)
	return resolved, err == nil && filepath.IsLocal(rel)
}

// resolve follows the links in as much of a path as exists.
func resolve(path string) string {
	if abs, err := filepath.Abs(path); err == nil {
		path = abs
	}
	if target, err := filepath.EvalSymlinks(path); err == nil || filepath.Dir(path) == path {
		return target
	}
	return filepath.Join(resolve(filepath.Dir(path)), filepath.Base(path))
}

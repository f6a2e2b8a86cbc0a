package console

import (
	"io/fs"
	"net/http"
	"net/http/httptest"
	"path"
	"regexp"
	"strings"
	"testing"
	"testing/fstest"
)

func fetch(method, target, etag string) *httptest.ResponseRecorder {
	w, r := httptest.NewRecorder(), httptest.NewRequest(method, target, nil)
	r.Header.Set("If-None-Match", etag)
	Handler("ledger", nil).ServeHTTP(w, r)
	return w
}

var (
	link = regexp.MustCompile(`(?:href|src)="([^"]*)"|from '([^']*)'`)
	// forbidden is what the policy would stop, or what could turn text into markup.
	forbidden = regexp.MustCompile(`innerHTML|outerHTML|insertAdjacentHTML|document\.write|eval\(|<style|<script>| style=| on\w+="|@import|url\(`)
)

// TestEveryFileIsReachedAndServed follows the page's links and imports.
func TestEveryFileIsReachedAndServed(t *testing.T) {
	seen := map[string]bool{"/": true}
	for queue := []string{"/"}; len(queue) > 0; queue = queue[1:] {
		target := queue[0]
		w := fetch(http.MethodGet, target, "")
		h := w.Header()
		if w.Code != http.StatusOK || h.Get("Content-Type") == "" || h.Get("X-Content-Type-Options") != "nosniff" {
			t.Fatalf("%s: status %d, headers %v", target, w.Code, h)
		}
		if csp := h.Get("Content-Security-Policy"); !strings.HasPrefix(csp, "default-src 'none';") || strings.Contains(csp, "unsafe") {
			t.Errorf("%s has the policy %q", target, csp)
		}
		if found := forbidden.FindString(w.Body.String()); found != "" {
			t.Errorf("%s has %q", target, found)
		}
		if again := fetch(http.MethodGet, target, h.Get("ETag")); again.Code != http.StatusNotModified {
			t.Errorf("%s with its own ETag: status %d", target, again.Code)
		}
		for _, match := range link.FindAllStringSubmatch(w.Body.String(), -1) {
			if next := path.Join(path.Dir(target), match[1]+match[2]); !seen[next] {
				seen[next], queue = true, append(queue, next)
			}
		}
	}
	files, err := fs.ReadDir(web, "web")
	if err != nil {
		t.Fatal(err)
	}
	for _, file := range files {
		if file.Name() != "index.html" && !seen["/console/"+file.Name()] {
			t.Errorf("nothing uses %s", file.Name())
		}
	}
}

func TestNothingElseIsServed(t *testing.T) {
	for _, target := range []string{"/console/", "/console/index.html", "/console/none.js", "/console/..%2Fconsole.go", "/console/%2E", "/main.js"} {
		if w := fetch(http.MethodGet, target, ""); w.Code != http.StatusNotFound {
			t.Errorf("%s: status %d", target, w.Code)
		}
	}
	if w := fetch(http.MethodPost, "/", ""); w.Code != http.StatusMethodNotAllowed {
		t.Errorf("POST: status %d", w.Code)
	}
}

func TestAMachineAddsItsOwnPages(t *testing.T) {
	handler := Handler("<ledger>", fstest.MapFS{
		"page.html": {Data: []byte(`<p id="own"></p>`)}, "main.js": {}, "parts/more.js": {}, "secret.go": {},
	})
	get := func(target string) *httptest.ResponseRecorder {
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, httptest.NewRequest(http.MethodGet, target, nil))
		return w
	}
	page := get("/").Body.String()
	for text, want := range map[string]bool{"<title>&lt;ledger&gt;": true, `<p id="own">`: true, "data-script": true, "machine/style.css": false} {
		if strings.Contains(page, text) != want {
			t.Errorf("whether the page has %q should be %v", text, want)
		}
	}
	for file, want := range map[string]int{"main.js": 200, "parts/more.js": 200, "secret.go": 404, "page.html": 404, "none.js": 404} {
		if got := get("/console/machine/" + file).Code; got != want {
			t.Errorf("%s: status %d, want %d", file, got, want)
		}
	}
}

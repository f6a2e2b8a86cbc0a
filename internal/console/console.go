// Package console is the web page of any machine's journal. The files in web are served as
// they are, and speak only to the public HTTP routes.
package console

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"fmt"
	"html/template"
	"io/fs"
	"net/http"
	"path"
	"time"
)

// policy allows the page its own files and routes, and nothing else. With Trusted Types
// and no policy to make one, the browser refuses to turn any string into markup.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

//go:embed web
var web embed.FS

var index = template.Must(template.ParseFS(web, "web/index.html"))

// contentTypes lists the kinds of file that are served beside the page. It stands in for
// package mime, whose answers depend on the host.
var contentTypes = map[string]string{
	".css": "text/css; charset=utf-8",
	".js":  "text/javascript; charset=utf-8",
	".svg": "image/svg+xml",
	".png": "image/png",
}

// Handler serves the page at / and its files under /console/. They hold no secret, so it
// needs no token. machine is the name in the page's title.
//
// pages is nil, or has the machine's own part of the page. Its page.html is put after the
// journal's sections, its style.css is linked, and its main.js is imported. Each is
// optional. Its scripts, styles and images are served under /console/machine/.
func Handler(machine string, pages fs.FS) http.Handler {
	if pages == nil {
		pages = embed.FS{}
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, r *http.Request) {
		serve(w, r, "text/html; charset=utf-8", render(machine, pages))
	})
	mux.HandleFunc("GET /console/{file}", func(w http.ResponseWriter, r *http.Request) {
		serveFile(w, r, web, "web/"+r.PathValue("file"))
	})
	mux.HandleFunc("GET /console/machine/{file...}", func(w http.ResponseWriter, r *http.Request) {
		serveFile(w, r, pages, r.PathValue("file"))
	})
	return mux
}

func render(machine string, pages fs.FS) []byte {
	has := func(name string) bool {
		_, err := fs.Stat(pages, name)
		return err == nil
	}
	markup, _ := fs.ReadFile(pages, "page.html") // a machine need not have one
	var page bytes.Buffer
	_ = index.Execute(&page, struct { // the template fits these fields, and a buffer takes every write
		Machine       string
		Markup        template.HTML
		Style, Script bool
	}{machine, template.HTML(markup), has("style.css"), has("main.js")})
	return page.Bytes()
}

func serveFile(w http.ResponseWriter, r *http.Request, files fs.FS, name string) {
	contentType, served := contentTypes[path.Ext(name)]
	if !served {
		http.NotFound(w, r)
		return
	}
	content, err := fs.ReadFile(files, name)
	if err != nil {
		http.NotFound(w, r)
		return
	}
	serve(w, r, contentType, content)
}

func serve(w http.ResponseWriter, r *http.Request, contentType string, content []byte) {
	h := w.Header()
	h.Set("Content-Type", contentType)
	h.Set("Content-Security-Policy", policy)
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Referrer-Policy", "no-referrer")
	// The browser asks each time, so that it never mixes the files of two releases.
	h.Set("Cache-Control", "no-cache")
	h.Set("ETag", fmt.Sprintf(`"%x"`, sha256.Sum256(content)))
	http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(content))
}

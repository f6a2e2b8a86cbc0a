// Package console is the exchange's part of the console: the book, recent trades, the
// order ticket and open orders.
package console

import (
	"embed"
	"io/fs"
)

//go:embed web
var web embed.FS

// Pages returns the market's files, in the form that a server takes a machine's own pages.
func Pages() fs.FS {
	pages, _ := fs.Sub(web, "web") // it fails only for a malformed name
	return pages
}

package console

import (
	"io/fs"
	"net/http"
	"net/http/httptest"
	"path"
	"regexp"
	"testing"

	"github.com/daybook/daybook/internal/console"
	"github.com/daybook/daybook/internal/tests/must"
)

func TestEveryImportIsServedAndEveryScriptIsImported(t *testing.T) {
	const folder = "/console/machine/"
	handler, imported := console.Handler("exchange", Pages()), map[string]bool{folder + "main.js": true}
	scripts := must.Get(fs.Glob(Pages(), "*.js"))
	for _, script := range scripts {
		for _, match := range regexp.MustCompile(`from '([^']*)'`).FindAllSubmatch(must.Get(fs.ReadFile(Pages(), script)), -1) {
			imported[path.Join(folder, string(match[1]))] = true
		}
	}
	for target := range imported {
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, httptest.NewRequest(http.MethodGet, target, nil))
		must.Equal(t, "the status of "+target, w.Code, http.StatusOK)
	}
	for _, script := range scripts {
		must.Equal(t, "whether "+script+" is imported", imported[folder+script], true)
	}
}

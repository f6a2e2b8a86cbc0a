package command

import (
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"
)

const redrawEvery = 100 * time.Millisecond

// A Progress is a bar that shows how far some work has come. It shows only on a
// terminal.
type Progress struct {
	bar *progressbar.ProgressBar
	end func()
}

// Progress begins a bar for total units of work, or a spinner if total is not above
// zero. The caller must end it.
func (a *App) Progress(doing string, total int64) Progress {
	if !a.stderr.isTerminal {
		return Progress{}
	}
	if total <= 0 {
		total = -1
	}
	bar := progressbar.NewOptions64(total,
		progressbar.OptionSetWriter(a.stderr.file),
		progressbar.OptionSetDescription(doing),
		progressbar.OptionSetWidth(30),
		progressbar.OptionThrottle(redrawEvery/2),
		progressbar.OptionSetRenderBlankState(true),
		progressbar.OptionSetSpinnerChangeInterval(0), // or it starts a goroutine that nobody can wait for
		progressbar.OptionClearOnFinish(),
	)

	// Work that reports nothing for a while must not look hung.
	var redrawing sync.WaitGroup
	stop := make(chan struct{})
	redrawing.Go(func() {
		for {
			select {
			case <-time.After(redrawEvery):
				bar.Describe(doing)
			case <-stop:
				return
			}
		}
	})
	return Progress{bar: bar, end: sync.OnceFunc(func() {
		close(stop)
		redrawing.Wait()
		_ = bar.Clear() // as in Add
	})}
}

// Add counts n more units as done.
func (p Progress) Add(n int) {
	if p.bar != nil {
		_ = p.bar.Add(n) // a bar that cannot be drawn is no reason to stop the work
	}
}

// End takes the bar off the screen. It may be called more than once.
func (p Progress) End() {
	if p.bar != nil {
		p.end()
	}
}

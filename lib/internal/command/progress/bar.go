// Package progress draws a progress bar on a terminal.
package progress

import (
	"io"
	"os"
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

// Bar shares a terminal with the log, which writes through it.
type Bar struct {
	terminal io.Writer
	label    string

	mu    sync.Mutex // one connection may log a retry while another makes progress
	shown *progressbar.ProgressBar
}

// New returns nil unless stderr is a terminal with a text log.
func New(stderr io.Writer, logFormat, label string) *Bar {
	if file, ok := stderr.(*os.File); !ok || logFormat == "json" || !term.IsTerminal(int(file.Fd())) {
		return nil
	}
	return &Bar{terminal: stderr, label: label}
}

// Update shows how many of size bytes are done.
func (b *Bar) Update(position, size int64) {
	if size == 0 {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.shown == nil {
		b.shown = progressbar.NewOptions64(size,
			progressbar.OptionSetWriter(b.terminal), progressbar.OptionSetDescription(b.label),
			progressbar.OptionShowBytes(true), progressbar.OptionSetWidth(20),
			progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish(),
			progressbar.OptionSetSpinnerChangeInterval(0)) // or it would draw from a goroutine of its own
	}
	_ = b.shown.Set64(position)
}

// Clear takes the bar off the screen until the next update.
func (b *Bar) Clear() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.erase()
}

func (b *Bar) erase() {
	if b.shown != nil {
		_ = b.shown.Clear()
		b.shown = nil
	}
}

func (b *Bar) Write(line []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.erase()
	return b.terminal.Write(line)
}

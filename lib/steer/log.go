package steer

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"strings"
	"time"

	"github.com/stretcher/stretcher/lib/cli"
	"github.com/stretcher/stretcher/lib/internal/command/escape"
	"github.com/stretcher/stretcher/lib/internal/command/result"
	"github.com/stretcher/stretcher/lib/internal/command/table"
	"github.com/stretcher/stretcher/lib/internal/fleet"
	"github.com/stretcher/stretcher/lib/internal/operator"
)

// The most characters of a cell. With them a row fits in 80 columns. What is longer goes under the row.
const (
	maxWho  = 20
	maxWhat = 16
)

func runLog(ctx context.Context, p cli.Process, o Options, op *operator.Operator) int {
	if err := printLog(ctx, p, o, op); err != nil {
		op.Log.Error(err)
		return cli.ExitFailed
	}
	return cli.ExitOK
}

func printLog(ctx context.Context, p cli.Process, o Options, op *operator.Operator) error {
	app, err := findApp(ctx, p.Stdin, o.App, op)
	if err != nil {
		return err
	}
	entries, err := operator.History(ctx, app)
	if err != nil {
		return err
	}
	if !o.JSON {
		_, err = io.WriteString(p.Stdout, logText(entries))
		return err
	}
	encoder := json.NewEncoder(escape.JSONWriter{Out: p.Stdout})
	encoder.SetEscapeHTML(false)
	for _, entry := range entries {
		if err := encoder.Encode(entry); err != nil {
			return err
		}
	}
	return nil
}

// logText is a table, oldest first, with each entry's free text under its row.
func logText(entries []fleet.LogEntry) string {
	rows := table.New("TIME (UTC)", "BY", "ACTION", "WHAT", "OUTCOME")
	notes := [][]string{nil}
	for _, e := range entries {
		when, under := "-", notesOf(e)
		if !e.Time.IsZero() {
			when = e.Time.UTC().Format("2006-01-02 15:04")
		}
		fit := func(label, text string, most int) string {
			if chars := []rune(escape.Line(text)); len(chars) > most {
				under = append(under, label+" "+text)
				return string(chars[:most-1]) + "…"
			}
			return cmp.Or(text, "-")
		}
		rows.Add(when, fit("by", e.By, maxWho), string(e.Action), fit("host", cmp.Or(e.Host, e.Release), maxWhat),
			string(e.Outcome))
		notes = append(notes, under)
	}
	var aligned, text strings.Builder
	_ = rows.Write(&aligned, "") // to memory
	for row := range strings.Lines(aligned.String()) {
		text.WriteString(row)
		for _, note := range notes[0] {
			text.WriteString(result.Wrap(escape.Line(note), "    ", "      "))
		}
		notes = notes[1:]
	}
	return text.String()
}

func notesOf(e fleet.LogEntry) (notes []string) {
	add := func(label, text string) {
		if text != "" {
			notes = append(notes, label+text)
		}
	}
	if e.Paused {
		add("", "announced paused")
	}
	if !e.Until.IsZero() {
		add("until ", e.Until.UTC().Format(time.RFC3339))
	}
	add("", e.Detail)
	add("reason: ", e.Reason)
	add(string(e.Outcome)+": ", e.OutcomeReason)
	return notes
}

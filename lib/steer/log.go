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
	"github.com/stretcher/stretcher/lib/internal/command/screen"
	"github.com/stretcher/stretcher/lib/internal/fleet"
	"github.com/stretcher/stretcher/lib/internal/operator"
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
		_, err = io.WriteString(p.Stdout, logText(entries, screen.WantsColour(p.Stdout, p.Getenv)))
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
func logText(entries []fleet.LogEntry, colour bool) string {
	tones := map[fleet.Verdict]screen.Tone{
		fleet.Broken: screen.Bad, fleet.Halted: screen.Bad, fleet.Paused: screen.Attention,
	}
	table := screen.Table{Heading: []string{"TIME (UTC)", "BY", "ACTION", "WHAT", "OUTCOME"}}
	for _, e := range entries {
		when := "-"
		if !e.Time.IsZero() {
			when = e.Time.UTC().Format("2006-01-02 15:04")
		}
		what := cmp.Or(e.Host, e.Release, "-")
		longest := e.By // the cell that is cut first
		if screen.Width(what) > screen.Width(longest) {
			longest = what
		}
		table.Rows = append(table.Rows, screen.Row{
			Cells: []string{when, cmp.Or(e.By, "-"), string(e.Action), what, string(e.Outcome)},
			Tone:  tones[e.Outcome], Name: longest, Below: strings.Join(notesOf(e), "; "),
		})
	}
	page := screen.Page{Colour: colour}
	page.Table(table)
	return strings.TrimSuffix(page.String(), "\n")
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
	add("labels: ", e.Labels.String())
	add("reason: ", e.Reason)
	add(string(e.Outcome)+": ", e.OutcomeReason)
	return notes
}

package history

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/stretcher/stretcher/lib/internal/command/escape"
	"github.com/stretcher/stretcher/lib/internal/command/table"
	"github.com/stretcher/stretcher/lib/internal/host/state"
	"github.com/stretcher/stretcher/lib/job"
)

// line is what --json says of a deploy. Of the manifest, it has only the labels.
type line struct {
	Time       time.Time  `json:"time"`
	Release    string     `json:"release"`
	Status     job.Status `json:"status"`
	Seconds    float64    `json:"seconds"`
	Live       bool       `json:"live"`
	Restorable bool       `json:"restorable"`
	Dir        string     `json:"dir,omitempty"`
	Error      string     `json:"error,omitempty"`
	Archive    string     `json:"archive,omitempty"`
	Labels     job.Labels `json:"labels,omitempty"`
}

func when(d state.Deploy) string { return d.Time.Format(time.RFC3339) }

// list prints the newest deploy first.
func list(out io.Writer, history state.History, asJSON bool) error {
	heading := []string{"TIME", "RELEASE", "ARCHIVE", "OUTCOME", "DURATION", "LIVE", "ERROR"}
	if slices.ContainsFunc(history.Deploys, func(d state.Deploy) bool { return len(d.Labels) > 0 }) {
		heading = append(heading, "LABELS")
	}
	rows := table.New(heading...)
	for _, d := range slices.Backward(history.Deploys) {
		isLive, restorable := d.Seq == history.Live, d.Manifest != nil
		l := line{d.Time, d.Release, d.Status, d.Seconds, isLive, restorable, d.Dir, d.Error, d.ArchiveID, d.Labels}
		if asJSON {
			if err := json.NewEncoder(escape.JSONWriter{Out: out}).Encode(l); err != nil {
				return err
			}
			continue
		}
		live := ""
		if l.Live {
			live = "live"
		}
		took := fmt.Sprintf("%.1fs", d.Seconds)
		rows.Add(when(d), d.Release, cmp.Or(d.ArchiveID, "-"), string(d.Status), took, live, d.Error, d.Labels.String())
	}
	if asJSON {
		return nil
	}
	return rows.Write(out, "")
}

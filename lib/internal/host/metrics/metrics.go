// Package metrics writes the outcome of a deploy for node_exporter's textfile collector.
package metrics

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/stretcher/stretcher/lib/internal/command/atomicfile"
	"github.com/stretcher/stretcher/lib/job"
)

// Outcome is the result of a deploy, as the metrics report it.
type Outcome struct {
	Dest, Release string
	Status        job.Status
	Ended         time.Time
	Took          time.Duration
}

func quote(label string) string {
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`).Replace(strings.ToValidUTF8(label, "?")) + `"`
}

func (o Outcome) text() string {
	var text strings.Builder
	gauge := func(name, help, labels, value string) {
		name = "stretcher_last_deploy_" + name
		fmt.Fprintf(&text, "# HELP %s %s\n# TYPE %s gauge\n", name, help, name)
		fmt.Fprintf(&text, "%s{dest=%s%s} %s\n", name, quote(o.Dest), labels, value)
	}
	success := "0"
	if o.Status == job.Deployed {
		success = "1"
	}
	gauge("success", "Whether the last deploy succeeded.", "", success)
	gauge("timestamp_seconds", "When the last deploy ended.", "", fmt.Sprint(o.Ended.Unix()))
	gauge("duration_seconds", "How long the last deploy took, once its archive was downloaded.", "",
		fmt.Sprintf("%.3f", o.Took.Seconds()))
	labels := ",release=" + quote(o.Release) + ",status=" + quote(string(o.Status))
	gauge("info", "The release and the status of the last deploy.", labels, "1")
	return text.String()
}

// Write replaces the file by rename, so that no scrape reads half of it.
func (o Outcome) Write(path string) error {
	err := replace(path, o.text())
	if failure, ok := errors.AsType[*os.PathError](err); ok {
		err = failure.Err // without the temporary name
	}
	if err != nil {
		return fmt.Errorf("write metrics to %s: %w", path, err)
	}
	return nil
}

func replace(path, content string) error {
	temp, err := atomicfile.Create(filepath.Dir(path), ".stretcher-", 0o600) // the collector reads only *.prom
	if err != nil {
		return err
	}
	defer temp.Discard()
	if _, err := temp.WriteString(content); err != nil {
		return err
	}
	if err := temp.Chmod(0o644); err != nil { // whatever the umask: the collector runs as another user
		return err
	}
	return temp.Commit(path, false)
}

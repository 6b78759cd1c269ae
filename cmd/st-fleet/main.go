// Command st-fleet steers an app's hosts: it approves, halts, rolls back, restarts, freezes and holds.
package main

import (
	"os"

	"github.com/stretcher/stretcher/lib/cli"
	"github.com/stretcher/stretcher/lib/steer"
)

func main() {
	os.Exit(cli.Command[steer.Options]{
		Name:    "st-fleet",
		Summary: "Steer an app's hosts: approve, halt, resume, roll back, restart, freeze or hold, and show who did.",
		Example: "st-fleet approve web | st-status --wait\n" +
			"st-fleet rollback web --dry-run\n" +
			"st-fleet freeze web --reason 'sale weekend' --until 48h\n" +
			"st-fleet hold web a1 --reason 'taking a heap dump'\n" +
			"st-fleet log web",
		Stdin: "a record from st-push or st-fleet",
		Run:   steer.Run,
	}.Main())
}

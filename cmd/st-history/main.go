// Command st-history lists the deploys to a dest, and prints a job that rolls back to one of them.
package main

import (
	"os"

	"github.com/stretcher/stretcher/lib/cli"
	"github.com/stretcher/stretcher/lib/history"
)

func main() {
	os.Exit(cli.Command[history.Options]{
		Name:    "st-history",
		Summary: "List what was deployed to a dest on this host, or go back to an earlier release.",
		Example: "st-history /srv/web\nst-history /srv/web --previous | st-apply",
		Run:     history.Run,
	}.Main())
}

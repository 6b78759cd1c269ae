// Command st-status shows which hosts have an app's announced release.
package main

import (
	"os"

	"github.com/stretcher/stretcher/lib/cli"
	"github.com/stretcher/stretcher/lib/status"
)

func main() {
	os.Exit(cli.Command[status.Options]{
		Name:    "st-status",
		Summary: "Show which hosts have an app's announced release, or wait until all do.",
		Example: "st-status web\n" +
			"echo s3://releases/web/latest.yml | st-push --key deploy/web | st-status --wait\n" +
			"st-fleet approve web | st-status --wait --until paused",
		Stdin: "a record from st-push or st-fleet",
		Run:   status.Run,
	}.Main())
}

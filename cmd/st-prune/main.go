// Command st-prune removes old releases from a store.
package main

import (
	"os"

	"github.com/stretcher/stretcher/lib/cli"
	"github.com/stretcher/stretcher/lib/prune"
)

func main() {
	os.Exit(cli.Command[prune.Options]{
		Name:    "st-prune",
		Summary: "Remove old releases from a store, but none that is announced, live on a host or a rollback target.",
		Example: "st-prune s3://releases/web/ --keep 10 --min-age 30d\n" +
			"st-prune s3://releases/web/ --keep 10 --min-age 30d --delete",
		Run: prune.Run,
	}.Main())
}

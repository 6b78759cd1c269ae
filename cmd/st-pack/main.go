// Command st-pack makes the files of a release from a directory and a manifest.
package main

import (
	"os"

	"github.com/stretcher/stretcher/lib/cli"
	"github.com/stretcher/stretcher/lib/pack"
)

func main() {
	os.Exit(cli.Command[pack.Options]{
		Name:    "st-pack",
		Summary: "Pack a directory as a release, fill in its manifest, and print the job record for st-push.",
		Example: "st-pack build/ --manifest deploy.yml --to s3://releases/web/ | " +
			"st-push --key deploy/web | st-status --wait",
		Run: pack.Run,
	}.Main())
}

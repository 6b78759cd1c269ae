// Command st-pack makes the files of a release from a build and a manifest, or from another release.
package main

import (
	"os"

	"github.com/stretcher/stretcher/lib/cli"
	"github.com/stretcher/stretcher/lib/pack"
)

func main() {
	os.Exit(cli.Command[pack.Options]{
		Name:    "st-pack",
		Summary: "Pack a build as a release, or promote one, and print the job record for st-push.",
		Example: "st-pack build/ --manifest deploy.yml --to s3://releases/web/ | " +
			"st-push --key deploy/web | st-status --wait\n" +
			"st-pack --from s3://staging/web/latest.yml --to s3://releases/web/ --diff | st-push --key deploy/web",
		Run: pack.Run,
	}.Main())
}

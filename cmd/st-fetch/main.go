// Command st-fetch resolves a Consul or Serf event, or a URL, to a manifest.
package main

import (
	"os"

	"github.com/stretcher/stretcher/lib/cli"
	"github.com/stretcher/stretcher/lib/fetch"
)

func main() {
	os.Exit(cli.Command[fetch.Options]{
		Name: "st-fetch",
		Summary: "Read a Consul or Serf event, or a manifest URL, on stdin. " +
			"Load and check that manifest, and print a job record.",
		Example: "echo s3://releases/web/deploy.yml | st-fetch | jq .manifest\n" +
			"consul watch -type event -name deploy 'st-fetch --allow s3://releases/ | st-verify | st-apply || true'",
		Stdin: "a manifest URL or an event",
		Run:   fetch.Run,
	}.Main())
}

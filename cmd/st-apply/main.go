// Command st-apply runs a manifest's hooks and puts its archive in place.
package main

import (
	"os"
	"runtime/debug"

	"github.com/stretcher/stretcher/lib/apply"
	"github.com/stretcher/stretcher/lib/cli"
)

func main() {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(50) // most of the heap is the file tree, which is never freed, so collect sooner
	}
	os.Exit(cli.Command[apply.Options]{
		Name:    "st-apply",
		Summary: "Run the hooks of a verified job and put its archive in place.",
		Example: "st-verify < deploy.yml | st-apply | jq .result",
		Stdin:   "a job record from st-verify",
		Run:     apply.Run,
	}.Main())
}

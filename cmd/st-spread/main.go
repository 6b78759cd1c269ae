// Command st-spread compares what a topology spread constraint counts with what its workload owns.
package main

import (
	"fmt"
	"os"
	"slices"

	"github.com/stretcher/stretcher/lib/cli"
	"github.com/stretcher/stretcher/lib/spread"
)

func main() {
	code := cli.Command[spread.Options]{
		Name: "st-spread",
		Summary: "Show which pods each topology spread constraint really counts, " +
			"or how a Consul service is spread over zones. It reads stdin and contacts nothing.",
		Example: "kubectl get nodes,deployments,replicasets,statefulsets,pods -A -o json | st-spread --plan\n" +
			"curl -s localhost:8500/v1/health/service/web | st-spread",
		Stdin: "a Kubernetes dump or a Consul health reply",
		Run:   spread.Run,
	}.Main()
	if code == cli.ExitUsage && slices.ContainsFunc(os.Args[1:], isFile) {
		fmt.Fprintln(os.Stderr, "hint: give the dump on stdin: st-spread <FILE, or cat FILE... | st-spread")
	}
	os.Exit(code)
}

func isFile(arg string) bool {
	info, err := os.Stat(arg)
	return arg == "-" || err == nil && !info.IsDir()
}

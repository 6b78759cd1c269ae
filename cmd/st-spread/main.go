// Command st-spread compares what a topology spread constraint counts with what its workload owns.
package main

import (
	"os"

	"github.com/stretcher/stretcher/lib/cli"
	"github.com/stretcher/stretcher/lib/spread"
)

func main() {
	os.Exit(cli.Command[spread.Options]{
		Name: "st-spread",
		Summary: "Show which pods each topology spread constraint really counts, " +
			"or how a Consul service is spread over zones. It reads stdin and contacts nothing.",
		Example: "kubectl get nodes,deployments,replicasets,statefulsets,pods -A -o json | st-spread --plan\n" +
			"curl -s localhost:8500/v1/health/service/web | st-spread",
		Stdin: "a Kubernetes dump or a Consul health reply",
		Run:   spread.Run,
	}.Main())
}

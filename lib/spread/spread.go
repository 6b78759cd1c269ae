// Package spread is st-spread: it shows what a topology spread constraint really
// counts, and how a Consul service is spread over zones.
package spread

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"path"

	"github.com/stretcher/stretcher/lib/cli"
	"github.com/stretcher/stretcher/lib/internal/command/logging"
	"github.com/stretcher/stretcher/lib/internal/command/table"
	"github.com/stretcher/stretcher/lib/spread/internal/audit"
)

// Options are the flags of st-spread.
type Options struct {
	cli.CommonFlags

	JSON   bool `help:"Print one JSON object for each workload and constraint."`
	Strict bool `help:"Exit 1 on a risk too, not only on a fault."`

	Plan      bool     `group:"Kubernetes" help:"Add repair steps, simulated with the scheduler's rules."`
	Namespace []string `group:"Kubernetes" short:"n" placeholder:"NAME" help:"Report only on these namespaces."`
	Ignore    []string `group:"Kubernetes" placeholder:"[NAMESPACE/]NAME" help:"Accept that these workloads count others' pods on purpose. * matches any text."`

	ZoneKey string `group:"Consul" default:"zone" placeholder:"KEY" help:"The node metadata that names the zone (default: zone)."`
	Tag     string `group:"Consul" placeholder:"TAG" help:"Count only the instances with this tag."`
	MaxSkew int    `group:"Consul" default:"1" placeholder:"N" help:"By how many healthy hosts zones may differ (default: 1)."`
}

// Validate is called by kong.
func (o Options) Validate() error {
	if o.MaxSkew < 1 {
		return errors.New("--max-skew must be at least 1")
	}
	for _, pattern := range o.Ignore {
		if _, err := path.Match(pattern, ""); err != nil {
			return fmt.Errorf("--ignore %q: %w", pattern, err)
		}
	}
	return nil
}

// Run audits stdin, prints the report, and returns the exit code.
func Run(ctx context.Context, p cli.Process, o Options) int {
	log := logging.New(p.Stderr, "st-spread", o.LogFormat)
	done := make(chan int, 1)
	go func() { done <- run(p, o, log) }() // a read of stdin cannot be cancelled
	select {
	case code := <-done:
		return code
	case <-ctx.Done():
		log.Error(context.Cause(ctx))
		return cli.ExitFailed
	}
}

func run(p cli.Process, o Options, log *logging.Logger) int {
	out := bufio.NewWriterSize(p.Stdout, 1<<16) // keeps the first write error for Flush
	v, err := report(p.Stdin, out, o, log)
	if err != nil {
		log.Error(err)
		return cli.ExitFailed
	}
	if err := out.Flush(); err != nil {
		log.Error(fmt.Errorf("write the report: %w", err))
		return cli.ExitFailed
	}
	total := table.Count(v.faults+v.risks+v.clean, v.noun)
	log.Infof("%s: %d at fault, %d at risk, %d clean", total, v.faults, v.risks, v.clean)
	if v.faults > 0 || o.Strict && v.risks > 0 {
		return cli.ExitFailed
	}
	return cli.ExitOK
}

func report(stdin io.Reader, out *bufio.Writer, o Options, log *logging.Logger) (totals, error) {
	in, err := read(stdin, log)
	switch {
	case err != nil:
		return totals{}, err
	case in.instances != nil:
		return reportServices(out, in.instances, o, log)
	}
	return reportCluster(out, in.cluster, o, log)
}

// totals counts workloads or services by their worst finding.
type totals struct {
	noun                 string
	faults, risks, clean int
}

func (v *totals) add(s audit.Severity) {
	switch s {
	case audit.Fault:
		v.faults++
	case audit.Risk:
		v.risks++
	default:
		v.clean++
	}
}

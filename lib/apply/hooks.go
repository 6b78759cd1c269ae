package apply

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/stretcher/stretcher/lib/cli"
	"github.com/stretcher/stretcher/lib/internal/command/logging"
	"github.com/stretcher/stretcher/lib/internal/command/record"
	"github.com/stretcher/stretcher/lib/internal/host/health"
	"github.com/stretcher/stretcher/lib/internal/host/hook"
	"github.com/stretcher/stretcher/lib/job"
)

// healthList stands for health.command in the log. Commands has no such list.
const healthList job.HookList = "health"

// release is what hooks are told that they run for. In an automatic rollback it is not the job's.
type release struct {
	id, url  string
	manifest *job.Manifest
	dir      string // its own directory, if the strategy gives it one
	previous string // the release that it replaces
}

// hooks runs a manifest's commands and its health check.
type hooks struct {
	process cli.Process
	log     *logging.Logger
	timeout time.Duration // of one hook, unless the manifest sets it
	eventID string

	// Success and failure hooks read the log from transcript, and write to stdout.
	transcript *hook.Transcript // nil if there are none
	stdout     io.Writer
}

func newHooks(p cli.Process, o Options, log *logging.Logger, rec *job.Record, stateDir string) *hooks {
	h := &hooks{process: p, log: log, timeout: time.Duration(o.HookTimeout)}
	if rec.Event != nil {
		h.eventID = rec.Event.ID
	}
	if o.HookStdoutFD != 0 {
		unix.CloseOnExec(int(o.HookStdoutFD)) // or a hook's daemon would hold it open
		h.stdout = os.NewFile(uintptr(o.HookStdoutFD), "hook stdout")
	}
	if m := rec.Manifest; m != nil && len(m.Commands.Success)+len(m.Commands.Failure) > 0 {
		h.transcript = &hook.Transcript{Dir: stateDir}
		for _, line := range rec.Log {
			_, _ = io.WriteString(h.transcript, line+"\n")
		}
		log.CopyTo(h.transcript)
	}
	return h
}

func (h *hooks) close() {
	if h.transcript != nil {
		h.transcript.Close()
	}
}

// run runs one of the release's lists in order, up to the first failure.
func (h *hooks) run(ctx context.Context, r release, list job.HookList) error {
	for i, spec := range r.manifest.Commands.Hooks(list) {
		if err := h.runAt(ctx, r, list, i, spec); err != nil {
			return err
		}
	}
	return nil
}

// runAt runs the hook that is at index i of a list. It leaves out a once hook, which only deploy.runHook can start.
func (h *hooks) runAt(ctx context.Context, r release, list job.HookList, i int, spec job.Hook) error {
	label := hook.Label(list, i, spec)
	if spec.Once {
		h.log.Infof("not running %s: it runs once", label)
		return nil
	}
	one, err := h.hook(r, list, spec)
	if err != nil {
		return fmt.Errorf("%s: %w", label, err)
	}
	return h.runOne(ctx, label, one)
}

func (h *hooks) runOne(ctx context.Context, label string, one hook.Hook) error {
	h.log.Infof("running %s", label)
	if err := one.Run(ctx); err != nil {
		return fmt.Errorf("%s: %w", label, err)
	}
	return nil
}

// notify runs the success or the failure hooks, which cannot change the outcome.
func (h *hooks) notify(ctx context.Context, r release, status job.Status, verdict string) {
	list := job.FailureHooks
	if status == job.Deployed {
		list = job.SuccessHooks
	}
	for i, spec := range r.manifest.Commands.Hooks(list) {
		label := hook.Label(list, i, spec)
		one, err := h.hook(r, list, spec)
		if err != nil {
			h.log.Warnf("%s is not run: %v", label, err)
			continue
		}
		one.Env = append(one.Env, "STRETCHER_STATUS="+string(status))
		one.Stdin = io.MultiReader(h.transcript.Reader(), strings.NewReader(h.log.Command()+": "+verdict+"\n"))
		one.Stdout = h.stdout
		h.log.Warn(h.runOne(ctx, label, one))
	}
}

// checkHealth passes a release that has no health check.
func (h *hooks) checkHealth(ctx context.Context, r release) error {
	check := r.manifest.Health
	if check == nil {
		return nil
	}
	h.log.Infof("checking health")
	if err := health.Await(ctx, *check, h.probe(r)); err != nil {
		return fmt.Errorf("health check: %w", err)
	}
	return nil
}

// isHealthy asks once, since a service that has been running needs no time to come up.
func (h *hooks) isHealthy(ctx context.Context, r release) bool {
	if r.manifest.Health == nil {
		return true
	}
	ctx, cancel := context.WithTimeout(ctx, time.Duration(r.manifest.Health.Timeout))
	defer cancel()
	return h.probe(r)(ctx) == nil
}

func (h *hooks) probe(r release) health.Probe {
	check := r.manifest.Health
	if check.URL != "" {
		return health.HTTP(*check, h.log.Warnf)
	}
	return func(ctx context.Context) error {
		one, err := h.hook(r, healthList, check.Hook())
		if err == nil {
			err = one.Run(ctx)
		}
		if name := check.CommandOptions.Name; err != nil && name != "" {
			return fmt.Errorf("%s: %w", name, err)
		}
		return err
	}
}

// hook is called just before a hook runs, since the one before may have made its directory or its user.
func (h *hooks) hook(r release, list job.HookList, spec job.Hook) (one hook.Hook, err error) {
	one = hook.Hook{
		Command: spec.Run, Env: h.environment(r), Stderr: h.log.Output(string(list)),
		Timeout: cmp.Or(time.Duration(spec.Timeout), time.Duration(r.manifest.Commands.Timeout), h.timeout),

		ReportLines: r.manifest.Commands.ReportLines,
	}
	if spec.Timeout != 0 {
		one.TimeoutKey = "the hook's own timeout"
	}
	if spec.Dir != "" {
		one.Dir, err = r.hookDir(list, spec.Dir)
	}
	if spec.User != "" && err == nil {
		one.User, err = hook.LookupUser(spec.User)
	}
	return one, err
}

// environment sets every variable, if only to nothing, since this process may itself be run by a hook.
func (h *hooks) environment(r release) []string {
	m := r.manifest
	env := slices.DeleteFunc(slices.Clone(h.process.Environ), func(v string) bool {
		return strings.HasPrefix(v, "STRETCHER_STATUS=") || strings.HasPrefix(v, job.LabelPrefix)
	})
	for _, name := range slices.Sorted(maps.Keys(m.Commands.Env)) {
		env = append(env, name+"="+m.Commands.Env[name])
	}
	if index := h.process.Getenv("CONSUL_INDEX"); index != "" {
		env = append(env, record.OuterIndex+"="+index)
	}
	return append(append(env, m.Labels.Environ()...),
		"STRETCHER_DEST="+m.Dest,
		"STRETCHER_RELEASE="+r.id,
		"STRETCHER_RELEASE_DIR="+r.dir,
		"STRETCHER_PREVIOUS_RELEASE="+r.previous,
		"STRETCHER_MANIFEST_URL="+r.url,
		"STRETCHER_EVENT_ID="+h.eventID,
	)
}

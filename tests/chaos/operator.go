package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"
)

// release is a build, with the settings of its manifest.
type release struct {
	name           string // one that begins with "sick" fails its check
	maxUnavailable int
	canary         int
	maxFailures    int
	bake           time.Duration
	drain          bool
	stopsInPre     bool // otherwise post restarts the app
	autoRollback   bool
}

func (r release) String() string {
	return fmt.Sprintf("%s (max_unavailable %d, max_failures %d, canary %d, bake %s, drain %t, "+
		"stops in pre %t, auto rollback %t)",
		r.name, r.maxUnavailable, r.maxFailures, r.canary, r.bake, r.drain, r.stopsInPre, r.autoRollback)
}

func (r release) manifest() string {
	pre := hookCommand(stepPrepare, r.name)
	if r.stopsInPre {
		pre += ", " + hookCommand(stepStop, r.name)
	}
	lines := []string{
		"app: web", `dest: '{{ must_env "HOST_DIR" }}/dest'`, "sync_strategy: symlink", "commands:",
		"  pre: [" + pre + "]",
		"  post: [" + hookCommand(stepStop, r.name) + " && " + hookCommand(stepStart, r.name) + "]",
	}
	if isSick(r.name) {
		lines = append(lines, "health: {command: 'false', timeout: 2s}")
	}
	if r.autoRollback {
		lines = append(lines, "rollback: auto")
	}
	lines = append(lines, "rollout:", "  timeout: 1m", "  min_healthy_per_zone: 1",
		fmt.Sprint("  max_unavailable: ", r.maxUnavailable), fmt.Sprint("  max_failures: ", r.maxFailures),
		fmt.Sprint("  canary: ", r.canary), fmt.Sprint("  bake: ", r.bake))
	if r.drain {
		lines = append(lines, "  drain: 500ms")
	}
	return strings.Join(lines, "\n") + "\n"
}

// command runs one of the product's commands against the server. Its error holds the last line of the log.
func (w *world) command(stdin []byte, name string, args ...string) ([]byte, error) {
	cmd := exec.Command(name, args...)
	var stderr bytes.Buffer
	cmd.Dir, cmd.Stdin, cmd.Stderr = w.dir, bytes.NewReader(stdin), &stderr
	cmd.Env = append(os.Environ(), "CONSUL_HTTP_ADDR="+w.server.apiAddress())
	out, err := cmd.Output()
	if err != nil {
		lines := strings.Split(strings.TrimSpace(stderr.String()), "\n")
		lines = slices.DeleteFunc(lines, func(line string) bool { return strings.HasPrefix(line, "hint: ") })
		return out, fmt.Errorf("%s (%w)", strings.Join(lines[max(len(lines)-1, 0):], ""), err)
	}
	return out, nil
}

// push packs and announces a release.
func (w *world) push(r release) *wait {
	w.must(os.MkdirAll(w.path(r.name), 0o755))
	w.must(os.WriteFile(w.path(r.name, "version"), []byte(r.name), 0o644))
	w.must(os.WriteFile(w.path(r.name+".yml"), []byte(r.manifest()), 0o644))
	record, err := w.command(nil,
		"st-pack", r.name, "--manifest", r.name+".yml", "--to", "file://"+w.path("store")+"/")
	w.must(err)
	w.releases.Store(w.releaseID(record), r.name)
	w.ledger.define(r)
	started := time.Now()
	record, err = w.command(record, "st-push", "--key", "deploy/web")
	w.must(err)
	return w.follow("push", record, started)
}

// steer runs st-push with --halt, --resume or --rollback, which may refuse. A halt has no wait.
func (w *world) steer(verb string) (*wait, error) {
	started := time.Now()
	record, err := w.command(nil, "st-push", "--"+verb, "web")
	switch {
	case err != nil:
		w.ledger.note("operator: %s is refused: %v", verb, err)
		return nil, err
	case verb == "halt":
		w.ledger.note("operator: halt")
		return nil, nil
	}
	return w.follow(verb, record, started), nil
}

func (w *world) releaseID(record []byte) string {
	var fields struct{ Release string }
	w.must(json.Unmarshal(record, &fields))
	return fields.Release
}

// wait is the st-status --wait that follows an announcement.
type wait struct {
	release string
	done    chan struct{}
	err     error
}

// follow waits for an announcement in the background, and has the ledger judge a claim of success.
func (w *world) follow(verb string, record []byte, started time.Time) *wait {
	name, known := w.releases.Load(w.releaseID(record))
	if !known {
		w.must(fmt.Errorf("%s announced a release that was never packed: %s", verb, record))
	}
	waiting := &wait{release: name.(string), done: make(chan struct{})}
	number := w.ledger.announce(verb, waiting.release, started)
	go func() {
		defer close(waiting.done)
		_, waiting.err = w.command(record, "st-status", "--wait", "--timeout", "0")
		if waiting.err != nil {
			w.ledger.note("wait for #%d: %v", number, waiting.err)
			return
		}
		w.ledger.claim(number, func(host string) string { return w.host(host).inDest() })
	}()
	return waiting
}

func (w *wait) isOver() bool {
	select {
	case <-w.done:
		return true
	default:
		return false
	}
}

func (w *world) awaitVerdict(waiting *wait) error {
	w.await("st-status gives a verdict on "+waiting.release, waiting.isOver)
	return waiting.err
}

// expectSuccess is for a fleet without faults, so it excuses no host.
func (w *world) expectSuccess(waiting *wait) {
	if err := w.awaitVerdict(waiting); err != nil {
		w.showStatus()
		w.must(fmt.Errorf("%s did not reach a fleet without faults: %w", waiting.release, err))
	}
	for _, h := range w.hosts {
		w.await(h.name+" runs "+waiting.release, func() bool {
			return h.inDest() == waiting.release && w.ledger.state(h.name).running == waiting.release
		})
	}
}

// awaitIdle waits until no host is deploying or waiting to.
func (w *world) awaitIdle() {
	for _, h := range w.hosts {
		w.await("the deploy on "+h.name+" has ended", func() bool { return !h.isDeploying() })
	}
}

// status is what st-status says. It helps a scenario to time its faults, and is never the judge.
type status struct {
	Hosts []struct{ Host, State string }
}

func (w *world) status() status {
	var s status
	out, _ := w.command(nil, "st-status", "web", "--json")
	_ = json.Unmarshal(out, &s)
	return s
}

func (w *world) awaitWaiters(count int) {
	w.await(fmt.Sprint(count, " hosts wait for a slot"), func() bool {
		waiting := 0
		for _, h := range w.status().Hosts {
			if h.State == "waiting" {
				waiting++
			}
		}
		return waiting == count
	})
}

func (w *world) showStatus() {
	out, _ := w.command(nil, "st-status", "web")
	w.ledger.note("st-status says:\n%s", out)
}

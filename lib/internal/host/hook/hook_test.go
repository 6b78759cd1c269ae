package hook_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretcher/stretcher/lib/internal/host/hook"
	"github.com/stretcher/stretcher/lib/job"
)

func TestAHookGetsItsEnvironmentAndStreams(t *testing.T) {
	t.Setenv("NOT_PASSED", "leaked")
	var stdout, stderr strings.Builder
	err := hook.Hook{
		Command: `read -r line; echo "$line $WHO$NOT_PASSED"; echo warning >&2`, Env: []string{"WHO=$(world)"},
		Stdin: strings.NewReader("hello\n"), Stdout: &stdout, Stderr: &stderr,
	}.Run(t.Context())
	if err != nil || stdout.String() != "hello $(world)\n" || stderr.String() != "warning\n" {
		t.Errorf("got %q and %q, %v", &stdout, &stderr, err)
	}
}

func TestTheErrorSaysHowAHookEnded(t *testing.T) {
	for _, c := range []struct {
		command, want string
		stopped       bool
	}{
		{"true", "<nil>", false},
		{"exit 3", "exit status 3", false},
		{"exit 143", "exit status 143", true},
		{"kill -TERM $$", "killed by SIGTERM", true},
		{"kill -KILL $$", "killed by SIGKILL", false},
	} {
		err := hook.Hook{Command: c.command, Stderr: io.Discard}.Run(t.Context())
		if fmt.Sprint(err) != c.want || hook.Stopped(err) != c.stopped {
			t.Errorf("%s: got %v (stopped: %t), want %s (%t)", c.command, err, hook.Stopped(err), c.want, c.stopped)
		}
	}
}

func TestAHookIsKilledAtItsTimeout(t *testing.T) {
	err := hook.Hook{Command: "exec sleep 60", Timeout: 20 * time.Millisecond, Stderr: io.Discard}.Run(t.Context())
	if want := "timed out after 20ms"; fmt.Sprint(err) != want {
		t.Errorf("got %v, want %s", err, want)
	}
}

func TestAHookDoesNotStartAfterCancellation(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	var output strings.Builder
	err := hook.Hook{Command: "echo ran", Stderr: &output}.Run(ctx)
	if !errors.Is(err, context.Canceled) || output.Len() > 0 {
		t.Errorf("got %q, %v", &output, err)
	}
}

func TestALabelShowsTheProgramButNoArgument(t *testing.T) {
	for command, want := range map[string]string{
		" ./bin/migrate --password secret": "pre hook 2 (./bin/migrate)",
		"TOKEN=secret migrate":             "pre hook 2",
	} {
		if got := hook.Label(job.PreHooks, 1, job.Hook{Run: command}); got != want {
			t.Errorf("%q: got %q, want %q", command, got, want)
		}
	}
}

func TestALongTranscriptIsKeptWholeAndLeavesNoFile(t *testing.T) {
	transcript := &hook.Transcript{Dir: t.TempDir()}
	defer transcript.Close()
	var want strings.Builder
	for i := range 3000 {
		_, _ = fmt.Fprintf(io.MultiWriter(transcript, &want), "%999d\n", i)
	}
	if got, err := io.ReadAll(transcript.Reader()); err != nil || string(got) != want.String() {
		t.Errorf("read back %d bytes that differ from the %d written, %v", len(got), want.Len(), err)
	}
	if left, err := os.ReadDir(transcript.Dir); err != nil || len(left) > 0 {
		t.Errorf("left %v, %v", left, err)
	}
}

package cli

import (
	"io"
	"slices"
	"strings"
	"testing"
)

type testFlags struct {
	CommonFlags
	SourceFlags
	VerifyFlags
	ApplyFlags
}

func parseLine(line string) (options testFlags, given []string, err error) {
	p := Process{Stdout: io.Discard, Stderr: io.Discard}
	given, err = Command[testFlags]{Name: "test"}.parse(&options, strings.Fields(line), p)
	return options, given, err
}

func TestEverySpellingGivesOneForm(t *testing.T) {
	for line, want := range map[string][]string{
		"-max-bandwidth 1MB":      {"--max-bandwidth=1MB"},
		"--max-band-width=1MB":    {"--max-bandwidth=1MB"},
		"-rsync-verbose -v":       {"--rsync-verbose=-v"},
		"-header --force":         {"--header=--force"},
		"-header a=b -header=c=d": {"--header=a=b", "--header=c=d"},
		"-force -retry 3":         {"--force", "--retry=3"},
		"-force=false --":         {"--force=false"},
	} {
		if _, got, err := parseLine(line); err != nil || !slices.Equal(got, want) {
			t.Errorf("%s: got %q, %v; want %q", line, got, err, want)
		}
	}
}

func TestTheLastFlagWinsOverEarlierOnesAndTheVariable(t *testing.T) {
	t.Setenv("STRETCHER_MAX_ENTRIES", "1")
	t.Setenv("STRETCHER_FORCE", "true")
	got, _, err := parseLine("-max-entries 2 -max-entries 3 -force=false")
	if err != nil || got.MaxEntries != 3 || got.Force {
		t.Errorf("got %+v, %v", got.ApplyFlags, err)
	}
}

func TestAnEmptyVariableIsNoSetting(t *testing.T) {
	t.Setenv("STRETCHER_RETRY", "")
	t.Setenv("STRETCHER_HOOK_TIMEOUT", "")
	got, _, err := parseLine("")
	if err != nil || got.Retry != nil || got.HookTimeout.String() != "1h0m0s" ||
		got.GracePeriod.String() != "1m0s" || got.LockTimeout.String() != "1h0m0s" {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestSizes(t *testing.T) {
	for text, want := range map[string]Size{"": 0, "512": 512, "10MB": 10e6, "10MiB": 10 << 20, "1.5 kb": 1500} {
		var got Size
		if err := got.UnmarshalText([]byte(text)); err != nil || got != want {
			t.Errorf("%q: got %d, %v; want %d", text, got, err, want)
		}
	}
	for _, text := range []string{"-1", "MB", "10XB", "9EiB"} {
		if err := new(Size).UnmarshalText([]byte(text)); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}

package hook

import (
	"errors"
	"io"
	"strings"
	"testing"
	"unicode/utf8"
)

func outputOf(t *testing.T, command string, lines int) string {
	t.Helper()
	failed, _ := errors.AsType[failure](Hook{Command: command, Stderr: io.Discard, ReportLines: lines}.Run(t.Context()))
	return failed.output
}

func TestAFailureCarriesItsLastLinesOnlyIfAsked(t *testing.T) {
	const command = "seq 100000; echo https://me:secret@example.com/ >&2; printf end; exit 1"
	if got := outputOf(t, command, 0); got != "" {
		t.Errorf("without report_lines: %q", got)
	}
	got := strings.Split(outputOf(t, command, 3), "\n")
	if len(got) != 3 || got[0] != "100000" || strings.Contains(got[1], "secret") || got[2] != "end" {
		t.Errorf("got %q", got)
	}
}

func TestALongLineIsCutToValidText(t *testing.T) {
	got := outputOf(t, `yes é | head -n 50000 | tr -d '\n'; printf '\377.'; exit 1`, 5)
	hasEnds := strings.HasPrefix(got, "…é") && strings.HasSuffix(got, "é?.")
	if len(got) > maxTail || !utf8.ValidString(got) || !hasEnds {
		t.Errorf("got %d bytes: %.20q", len(got), got)
	}
}

package record

import (
	"bytes"
	"context"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/stretcher/stretcher/lib/internal/command/logging"
	"github.com/stretcher/stretcher/lib/job"
)

func TestDecodeSaysWhatIsWrong(t *testing.T) {
	for input, want := range map[string]string{
		" \n":                                 "no input on stdin",
		"dest: /srv/web":                      "not a job record",
		`{"version":1,"sta`:                   "unexpected EOF",
		`{"version":2,"status":"pending"}`:    "version 2 is newer",
		`{"version":1,"status":"odd"}`:        `unknown status "odd"`,
		`{"version":1,"status":"pending"} {}`: "more input follows",
	} {
		if _, err := Decode([]byte(input)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", input, err, want)
		}
	}
}

func TestFinishPrintsTheRecordAndGivesItsExitCode(t *testing.T) {
	for status, want := range map[job.Status]int{
		job.Pending: 0, job.Skipped: 0, job.Deployed: 0, job.Planned: 0, job.Superseded: 0,
		job.Failed: 1, job.RolledBack: 1,
	} {
		var out bytes.Buffer
		code := Finish(&out, logging.New(io.Discard, "st-test", ""), &job.Record{Version: job.Version, Status: status})
		if rec, err := Decode(out.Bytes()); err != nil || rec.Status != status || code != want {
			t.Errorf("%s: exit code %d, record %s, %v", status, code, &out, err)
		}
	}
}

func TestFailNamesTheCommandAndHidesSecrets(t *testing.T) {
	rec := NewRecord()
	Fail(rec, logging.New(io.Discard, "st-test", ""), errors.New("get https://h/a?sig=secret"))
	want := job.Error{Stage: "st-test", Message: "get https://h/a?xxxxx"}
	if rec.Status != job.Failed || *rec.Error != want {
		t.Errorf("got %s, %+v", rec.Status, rec.Error)
	}
}

func TestReadInputHasALimit(t *testing.T) {
	for size, ok := range map[int]bool{MaxInput: true, MaxInput + 1: false} {
		if _, err := ReadInput(t.Context(), bytes.NewReader(make([]byte, size))); (err == nil) != ok {
			t.Errorf("%d bytes: %v", size, err)
		}
	}
}

func TestReadInputEndsWithItsContext(t *testing.T) {
	silent, writer := io.Pipe()
	defer func() { _ = writer.Close() }()
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := ReadInput(ctx, silent); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

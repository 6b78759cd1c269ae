// Package record reads a job record from stdin, writes one to stdout,
// and gives the exit code for its status.
package record

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/stretcher/stretcher/lib/internal/command/escape"
	"github.com/stretcher/stretcher/lib/internal/command/hint"
	"github.com/stretcher/stretcher/lib/internal/command/logging"
	"github.com/stretcher/stretcher/lib/internal/command/redact"
	"github.com/stretcher/stretcher/lib/internal/command/text"
	"github.com/stretcher/stretcher/lib/job"
)

// MaxInput is the most bytes that a command reads from stdin.
const MaxInput = 8 << 20

// OuterIndex is the variable in which hooks get the CONSUL_INDEX of the deploy that runs them.
const OuterIndex = "STRETCHER_OUTER_INDEX"

// ReadInput reads stdin to its end, unless ctx ends first.
func ReadInput(ctx context.Context, stdin io.Reader) ([]byte, error) {
	var data []byte
	done := make(chan error, 1)
	go func() {
		var err error
		data, err = io.ReadAll(io.LimitReader(stdin, MaxInput+1))
		done <- err
	}()
	select {
	case <-ctx.Done():
		return nil, fmt.Errorf("read stdin: %w", context.Cause(ctx))
	case err := <-done:
		if err != nil {
			return nil, fmt.Errorf("read stdin: %w", err)
		}
	}
	if len(data) > MaxInput {
		return nil, fmt.Errorf("read stdin: more than the limit of %d MiB", MaxInput>>20)
	}
	return data, nil
}

// RecordStart is how every record that a command prints begins.
const RecordStart = `{"version":`

// ErrNoRecord reports input that is something other than a job record.
var ErrNoRecord = errors.New("stdin is not a job record")

// Decode reads the one record in data.
func Decode(data []byte) (*job.Record, error) {
	decoded, err := text.Decode(data)
	if err != nil {
		return nil, ErrNoRecord
	}
	data = bytes.TrimSpace([]byte(decoded))
	if len(data) == 0 {
		return nil, hint.With(errors.New("no input on stdin"),
			"the stage before this one printed no record; see its log")
	}
	var head struct {
		Version int             `json:"version"`
		Status  json.RawMessage `json:"status"`
	}
	dec := json.NewDecoder(bytes.NewReader(data))
	if err := dec.Decode(&head); err != nil && bytes.HasPrefix(data, []byte(RecordStart)) {
		return nil, fmt.Errorf("read job record: %w", err)
	} else if err != nil || head.Version < 1 || head.Status == nil {
		return nil, ErrNoRecord
	}
	if head.Version > job.Version {
		err := fmt.Errorf("read job record: version %d is newer than this release, which reads %d",
			head.Version, job.Version)
		return nil, hint.With(err, "run every stage from the same release")
	}
	if dec.InputOffset() < int64(len(data)) {
		return nil, errors.New("read job record: more input follows the record; a run takes one job")
	}
	rec := new(job.Record)
	if err := json.Unmarshal(data, rec); err != nil {
		return nil, fmt.Errorf("read job record: %w", err)
	}
	switch rec.Status {
	case job.Pending, job.Skipped, job.Failed, job.Deployed, job.RolledBack, job.Planned, job.Superseded:
		return rec, nil
	default:
		return nil, fmt.Errorf("read job record: unknown status %q", rec.Status)
	}
}

// NewRecord returns an empty pending record.
func NewRecord() *job.Record { return &job.Record{Version: job.Version, Status: job.Pending} }

// Fail logs err and marks rec as failed by the logger's command.
func Fail(rec *job.Record, log *logging.Logger, err error) {
	log.Error(err)
	rec.Status = job.Failed
	rec.Error = &job.Error{Stage: log.Command(), Message: redact.Text(err.Error())}
	if failed, ok := errors.AsType[hookFailure](err); ok {
		rec.Error.Output = failed.HookOutput()
	}
}

// hookFailure is the error of a hook whose manifest has report_lines.
type hookFailure interface {
	error
	HookOutput() string
}

// Skip logs why there is nothing to do and marks rec as skipped.
func Skip(rec *job.Record, log *logging.Logger, reason string) {
	log.Infof("skipped: %s", reason)
	rec.Status, rec.Reason = job.Skipped, reason
}

// KeepLog appends all that is logged from now on to the record's log.
func KeepLog(rec *job.Record, log *logging.Logger) { log.CopyTo(recordLog{rec}) }

type recordLog struct{ rec *job.Record }

func (r recordLog) Write(p []byte) (int, error) {
	r.rec.Log = append(r.rec.Log, strings.Split(strings.TrimSuffix(string(p), "\n"), "\n")...)
	return len(p), nil
}

// Write prints rec on one line.
func Write(stdout io.Writer, rec *job.Record) error {
	line, err := rec.MarshalJSON()
	if err == nil {
		_, err = io.WriteString(stdout, escape.JSON(string(line))+"\n")
	}
	if err != nil {
		return fmt.Errorf("write job record: %w", err)
	}
	return nil
}

// Finish prints rec and returns the exit code for it.
func Finish(stdout io.Writer, log *logging.Logger, rec *job.Record) int {
	if err := Write(stdout, rec); err != nil {
		log.Error(err)
		return 1
	}
	if rec.Status == job.Failed || rec.Status == job.RolledBack {
		return 1
	}
	return 0
}

package verify

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"regexp"

	"github.com/stretcher/stretcher/lib/internal/command/hint"
	"github.com/stretcher/stretcher/lib/internal/command/record"
	"github.com/stretcher/stretcher/lib/internal/release/manifest"
	"github.com/stretcher/stretcher/lib/job"
)

// read fills rec from stdin. If that succeeds and rec is pending, its manifest is valid.
func (v verifier) read(ctx context.Context, rec *job.Record) error {
	data, err := record.ReadInput(ctx, v.process.Stdin)
	if err != nil {
		return err
	}
	given, err := record.Decode(data)
	if errors.Is(err, record.ErrNoRecord) {
		return v.readManifest(data, rec)
	} else if err != nil {
		return err
	}
	*rec = *given
	if rec.Status != job.Pending {
		return nil
	}
	if rec.Manifest == nil {
		return errors.New("read job record: it is pending but has no manifest")
	}
	if err := manifest.Validate(rec.Manifest); err != nil {
		rec.Manifest = nil // a manifest that cannot be loaded runs no hooks
		return fmt.Errorf("read the manifest in the job record: %w", err)
	}
	return nil
}

// eventLike matches the usual input of st-fetch: a lone URL, or a list of Consul's.
var eventLike = regexp.MustCompile(`^([A-Za-z0-9]+://[^\n]*$|\[\s*[{\]])`)

func (v verifier) readManifest(data []byte, rec *job.Record) error {
	rec.Event = &job.Event{Source: job.Stdin}
	if eventLike.Match(bytes.TrimSpace(data)) {
		return hint.With(errors.New("stdin is a URL or an event, not a job record or a manifest"),
			"put st-fetch before st-verify")
	}
	rec.Release = manifest.Release(data)
	m, warnings, err := manifest.Parse(data, v.process.LookupEnv)
	for _, warning := range warnings {
		v.log.Warnf("manifest on stdin: %s", warning)
	}
	if err != nil {
		return fmt.Errorf("read manifest on stdin: %w", err)
	}
	rec.Manifest, rec.ArchiveID = m, manifest.VaryingArchive(data, m)
	return nil
}

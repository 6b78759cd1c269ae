package push

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/stretcher/stretcher/lib/internal/command/hint"
	"github.com/stretcher/stretcher/lib/internal/store"
	"github.com/stretcher/stretcher/lib/internal/store/location"
	"github.com/stretcher/stretcher/lib/job"
)

// maxRepairs is how often files are uploaded again. One run of st-prune deletes a file at most once.
const maxRepairs = 3

// uploadAndConfirm uploads the release, and then uploads again whatever has been deleted meanwhile. An archive can be
// that of an old release, which a st-prune is removing at this moment. Package prune has the other half of this.
func (ps *pusher) uploadAndConfirm(ctx context.Context) error {
	uploads := ps.Record.Uploads // which upload sorts
	if err := ps.upload(ctx); err != nil {
		return err
	}
	for repairs := 0; ; repairs++ {
		gone := ps.findDeleted(ctx, uploads, repairs == 0)
		if len(gone) == 0 {
			return context.Cause(ctx)
		} else if repairs == maxRepairs {
			return hint.With(fmt.Errorf("the %s %s is missing after each upload", gone[0].Kind, gone[0].URL),
				"find out what deletes it, and push again")
		}
		for _, u := range gone {
			ps.Log.Warnf("the %s %s is not found after its upload; uploading it again", u.Kind, u.URL)
			if _, err := ps.uploadOne(ctx, u); err != nil {
				return err
			}
		}
	}
}

// findDeleted returns the uploads that are missing. An account that may only write learns nothing.
// A 403 counts only in the first look: one that outlasts a second upload means that the file may not be read.
func (ps *pusher) findDeleted(ctx context.Context, uploads []job.Upload, first bool) []job.Upload {
	look := func(u job.Upload) error {
		_, _, err := ps.client.Peek(ctx, u.URL, store.Span{Length: 1}, store.Options{})
		return err
	}
	// To an account that may read but not list, a missing file is a 403. latest.yml is never pruned, and tells.
	mayRead := func(u job.Upload) bool { return u.Kind == job.UploadLatest && look(u) == nil }
	var gone []job.Upload
	for _, u := range uploads {
		if u.Kind == job.UploadLatest || u.Kind == job.UploadLatestSignature || location.Split(u.URL).IsHTTP() {
			continue // st-prune deletes none of these
		}
		err := look(u)
		if errors.Is(err, store.ErrNotFound) || first && store.Absent(err) && slices.ContainsFunc(uploads, mayRead) {
			gone = append(gone, u)
		}
	}
	return gone
}

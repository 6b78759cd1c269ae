package operator

import (
	"context"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/stretcher/stretcher/lib/internal/archive/index"
	"github.com/stretcher/stretcher/lib/internal/command/hint"
	"github.com/stretcher/stretcher/lib/internal/release/trust"
	"github.com/stretcher/stretcher/lib/internal/store"
	"github.com/stretcher/stretcher/lib/internal/store/location"
	"github.com/stretcher/stretcher/lib/internal/store/retry"
	"github.com/stretcher/stretcher/lib/job"
)

// lookLimit bounds a look at a store that only the hosts may be able to reach.
const lookLimit = 10 * time.Second

var (
	errEmpty  = errors.New("it is empty")
	errSilent = fmt.Errorf("no answer within %s", lookLimit)

	// signedName matches the end of the name that st-pack gives a signed manifest.
	signedName = regexp.MustCompile(`/[0-9a-f]{12}-[0-9A-F]{16}\.yml$`)
)

// download is a file that hosts fetch.
type download struct {
	kind job.UploadKind
	url  string
}

// downloadsOf returns what hosts fetch besides the manifest.
func (op *Operator) downloadsOf(m *job.Manifest) []download {
	var all []download
	if url := op.Record.ManifestURL; signedName.MatchString(location.Split(url).RawPath) {
		all = append(all, download{job.UploadSignature, trust.SignatureURL(url)})
	}
	if m.Src != "" {
		all = append(all, download{job.UploadArchive, m.Src})
	}
	if m.Checksum != "" && strings.HasPrefix(path.Base(location.Split(m.Src).RawPath), m.Checksum+".") {
		all = append(all, download{job.UploadIndex, location.Beside(m.Src, index.Suffix)}) // st-pack has named it
	}
	return all
}

// checkStored refuses a release if a file that hosts need is known to be missing.
// uploaded is what this run has stored, which needs no look unless hosts read it at another URL.
func (op *Operator) checkStored(ctx context.Context, needed []download, uploaded []job.Upload) error {
	// A path means the same here and on the hosts if the manifest, too, is a file that both can see.
	sharedFiles := isFile(op.Record.ManifestURL)
	if slices.ContainsFunc(uploaded, func(u job.Upload) bool { return u.Kind == job.UploadManifest }) {
		needed = append(needed, download{job.UploadManifest, op.Record.ManifestURL}) // it was not read from there
		sharedFiles = sharedFiles && op.look(ctx, op.Record.ManifestURL) == nil
	}
	archiveFound := false
	for _, d := range needed {
		stored := slices.ContainsFunc(uploaded, func(u job.Upload) bool { return u.URL == d.url })
		if stored || d.kind == job.UploadIndex && !archiveFound {
			continue
		}
		err := op.lookWithRetries(ctx, d)
		missing := errors.Is(err, store.ErrNotFound) || errors.Is(err, errEmpty)
		switch {
		case err == nil:
			archiveFound = archiveFound || d.kind == job.UploadArchive
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case d.kind == job.UploadIndex:
			if missing {
				op.Log.Warnf("the index %s is missing, so hosts will download the whole archive", d.url)
			}
		case !missing:
			op.Log.Warnf("cannot tell whether the %s %s exists: %v", d.kind, d.url, err)
		case isFile(d.url) && !sharedFiles:
			op.Log.Warnf("the %s %s is not on this machine, so the hosts must have it", d.kind, d.url)
		case op.AllowMissing:
			op.Log.Warn(d.missing(err))
		default:
			return hint.With(d.missing(err),
				"store it there first; if the hosts can get it, or have it in their cache, give --allow-missing")
		}
	}
	return nil
}

func (d download) missing(cause error) error {
	return fmt.Errorf("the %s %s is missing: %w", d.kind, d.url, cause)
}

func isFile(url string) bool { return location.Split(url).Scheme == "file" }

// lookWithRetries retries only if --retry asks for it, as for a mirror that lags behind the upload.
func (op *Operator) lookWithRetries(ctx context.Context, d download) error {
	if op.Source.Retry == nil || d.kind == job.UploadIndex {
		return op.look(ctx, d.url)
	}
	describe := func(err error) error { return fmt.Errorf("look for the %s %s: %w", d.kind, d.url, err) }
	policy := retry.New(op.Source.Retry, (*time.Duration)(op.Source.RetryWait), op.Log)
	return policy.Do(ctx, describe, func() error { return op.look(ctx, d.url) })
}

// look reads a file's first byte. It uses GET, since a presigned URL is valid for that method alone.
func (op *Operator) look(ctx context.Context, url string) error {
	ctx, cancel := context.WithTimeoutCause(ctx, lookLimit, errSilent)
	defer cancel()
	first, _, err := op.store.Peek(ctx, url, store.Span{Length: 1}, store.Options{})
	switch {
	case err != nil && ctx.Err() != nil:
		return context.Cause(ctx)
	case err == nil && len(first) == 0:
		return errEmpty
	}
	return err
}

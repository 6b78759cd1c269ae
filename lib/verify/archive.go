package verify

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/stretcher/stretcher/lib/internal/command/hint"
	"github.com/stretcher/stretcher/lib/internal/command/redact"
	"github.com/stretcher/stretcher/lib/internal/host/cache"
	"github.com/stretcher/stretcher/lib/internal/host/dirs"
	"github.com/stretcher/stretcher/lib/internal/host/space"
	"github.com/stretcher/stretcher/lib/internal/host/state"
	"github.com/stretcher/stretcher/lib/internal/host/tree"
	"github.com/stretcher/stretcher/lib/internal/release/checksum"
	"github.com/stretcher/stretcher/lib/internal/store"
	"github.com/stretcher/stretcher/lib/job"
)

// archive returns the manifest's archive, verified and cached, or nil if it names none.
func (v verifier) archive(ctx context.Context, m *job.Manifest) (*job.Archive, error) {
	if m.Src == "" {
		v.log.Infof("no src in the manifest, so nothing to download")
		return nil, nil
	}
	sum, err := checksum.Parse(m.Checksum)
	if err != nil {
		return nil, fmt.Errorf("read the checksum: %w", err)
	}
	dir, err := dirs.Cache(v.options.CacheDir, v.process.Getenv)
	if err != nil {
		return nil, err
	}
	archives, err := cache.Open(dir)
	if err != nil {
		return nil, err
	}
	archive := &job.Archive{Path: archives.Path(sum), Checksum: string(sum)}
	url := redact.URL(m.Src)

	archive.Size, err = archives.Lookup(ctx, sum)
	otherSrc := err == nil && archives.OnlyFromOtherURLs(sum, url)
	switch {
	case otherSrc:
		// A manifest with a new src and the old checksum must fail here too, not deploy the old archive.
		v.log.Infof("the cache has this checksum from another src, so checking %s", url)
	case err == nil:
		v.log.Infof("found %s (%s) in the cache, %s ok", url, humanize.Bytes(uint64(archive.Size)), sum.Algorithm())
		return archive, nil
	case ctx.Err() != nil:
		return nil, fmt.Errorf("check the cached copy of %s: %w", url, context.Cause(ctx))
	case !errors.Is(err, cache.ErrMiss):
		v.log.Warnf("the cached copy of %s is damaged; downloading it again", url)
	}

	start := time.Now()
	var result store.Result
	download := func() (err error) {
		result, err = v.download(ctx, m.Src, sum, archives)
		return err
	}
	err = download()
	if space.Full(err) {
		err = v.disk(dir, m).Retry(ctx, dir, err, download)
	}
	if _, mismatch := errors.AsType[checksum.Mismatch](err); mismatch && otherSrc {
		return nil, hint.With(err, "the manifest still has the checksum of an earlier src")
	} else if err != nil {
		return nil, err
	}
	took := time.Since(start)
	archive.Size, archive.Downloaded = result.Size, result.Transferred
	v.log.Warn(errors.Join(archives.RecordURL(sum, url), archives.Prune(int64(v.options.CacheSize))))
	amount := humanize.Bytes(uint64(archive.Size))
	if archive.Downloaded < archive.Size {
		amount = fmt.Sprintf("%s of %s, the rest from the cache", humanize.Bytes(uint64(archive.Downloaded)), amount)
	}
	v.log.Infof("downloaded %s (%s) in %.1fs, %s ok", url, amount, took.Seconds(), sum.Algorithm())
	return archive, nil
}

// disk may also remove old releases, which can be what fills the disk of the cache.
func (v verifier) disk(cacheDir string, m *job.Manifest) space.Host {
	stateDir, _ := dirs.State(v.options.StateDir, v.process.Getenv) // without it, only archives are removed
	return space.Host{
		State: state.Dir{Path: stateDir, Log: v.log}, CacheDir: cacheDir, Log: v.log,
		Dest: tree.Resolve(m.Dest), Archive: checksum.Sum(m.Checksum),
	}
}

func (v verifier) download(
	ctx context.Context, url string, sum checksum.Sum, archives *cache.Cache,
) (store.Result, error) {
	if limit := v.options.Timeout; limit > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, time.Duration(limit),
			hint.With(fmt.Errorf("not finished within %s", limit),
				"raise --timeout, which covers all retries and any bandwidth limit"))
		defer cancel()
	}
	options := store.Options{Connections: int(v.options.Connections), Bandwidth: int64(v.options.MaxBandwidth)}
	if v.bar != nil {
		options.Progress = v.bar.Update
		defer v.bar.Clear()
	}
	r := &rebuild{client: v.client, options: options, cache: archives, url: url, sum: sum}
	size, err := r.run(ctx)
	switch {
	case err == nil:
		return store.Result{Size: size, Transferred: r.received}, nil
	case ctx.Err() != nil:
		return store.Result{}, fmt.Errorf("download %s: %w", redact.URL(url), context.Cause(ctx))
	case !errors.Is(err, errNoGain) && !space.Full(err):
		v.log.Warnf("cannot reuse cached archives: %v; downloading the whole archive", err)
	}
	result, err := v.downloadWhole(ctx, url, sum, archives, options)
	result.Transferred += r.received
	return result, err
}

func (v verifier) downloadWhole(
	ctx context.Context, url string, sum checksum.Sum, archives *cache.Cache, options store.Options,
) (store.Result, error) {
	partial, err := archives.Create(sum)
	if err != nil {
		return store.Result{}, err
	}
	defer partial.Close()
	result, err := v.client.Download(ctx, url, partial, options)
	if err != nil {
		return result, err
	}
	err = partial.Commit()
	if err == nil {
		return result, nil
	}
	if _, ok := errors.AsType[checksum.Mismatch](err); ok && result.Size == 0 {
		err = hint.With(err, "the archive is empty; upload it again")
	} else if ok {
		err = hint.With(err, "the archive was replaced after the manifest was written; publish both again")
	}
	return result, fmt.Errorf("download %s: %w", redact.URL(url), err)
}

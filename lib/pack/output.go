package pack

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"time"

	"github.com/stretcher/stretcher/lib/internal/command/atomicfile"
	"github.com/stretcher/stretcher/lib/internal/command/hint"
	"github.com/stretcher/stretcher/lib/internal/host/dirs"
)

// The cache always keeps the keptAlways newest releases. It keeps up to keptAtMost while they are
// younger than gracePeriod, since the st-push of another pipeline may still be reading them.
const (
	keptAlways, keptAtMost = 3, 16
	gracePeriod            = time.Hour
)

const tempPrefix = ".st-pack-"

// ownName matches what st-pack makes in the cache. --cache-dir may name a directory that has a pack/ of its own.
var ownName = regexp.MustCompile(`^([0-9a-f]{12}$|` + regexp.QuoteMeta(tempPrefix) + `)`)

// output is the directory that a release's files go to.
type output struct {
	dir     string
	cache   string // or "" if there is none
	managed bool   // dir is in the cache, with a directory for each release
	temps   []*atomicfile.Claimed
}

func (k *packer) openOutput() (*output, error) {
	cache, err := dirs.Cache(k.options.CacheDir, k.process.Getenv)
	if k.options.Out == "" {
		if err != nil {
			return nil, err
		}
		out := &output{dir: filepath.Join(cache, "pack"), cache: cache, managed: true}
		return out, outputError(os.MkdirAll(out.dir, 0o700))
	}
	dir, err := filepath.Abs(k.options.Out)
	if err == nil {
		err = os.MkdirAll(dir, 0o777)
	}
	return &output{dir: dir, cache: cache}, outputError(err)
}

// createTemp returns a file that close removes, unless it is published.
func (o *output) createTemp() (*atomicfile.Claimed, error) {
	file, err := atomicfile.Claim(o.dir, tempPrefix, 0o666)
	if err == nil {
		o.temps = append(o.temps, file)
	}
	return file, outputError(err)
}

// createScratch returns a private file without a name, of which even a killed process leaves nothing.
func (o *output) createScratch() (*os.File, error) {
	temp, err := atomicfile.Claim(o.dir, tempPrefix, 0o600)
	if err != nil {
		return nil, outputError(err)
	}
	o.temps = append(o.temps, temp)
	return temp.File.File, outputError(os.Remove(temp.Name()))
}

func (o *output) close() {
	for _, file := range o.temps {
		file.Discard()
	}
}

func (o *output) releaseDir(release string) (string, error) {
	if !o.managed {
		return o.dir, nil
	}
	dir := filepath.Join(o.dir, release)
	return dir, outputError(os.MkdirAll(dir, 0o700))
}

func (o *output) publish(temp *atomicfile.Claimed, path string) error {
	return outputError(temp.Commit(path, false))
}

func (o *output) write(path string, data []byte) error {
	temp, err := o.createTemp()
	if err != nil {
		return err
	}
	if _, err := temp.Write(data); err != nil {
		return outputError(err)
	}
	return o.publish(temp, path)
}

// prune removes old releases from the cache, and what killed runs have left there.
func (o *output) prune() error {
	if !o.managed {
		return nil
	}
	entries, err := os.ReadDir(o.dir)
	var found []fs.FileInfo
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && ownName.MatchString(entry.Name()) {
			found = append(found, info)
		}
	}
	slices.SortFunc(found, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	releases := 0
	for _, info := range found {
		remove := time.Since(info.ModTime()) > gracePeriod
		if info.IsDir() {
			releases++
			remove = remove && releases > keptAlways || releases > keptAtMost
		}
		if remove {
			err = errors.Join(err, os.RemoveAll(filepath.Join(o.dir, info.Name())))
		}
	}
	return err
}

func outputError(err error) error {
	if err == nil {
		return nil
	}
	return hint.With(fmt.Errorf("write the release: %w", err),
		"make room there, or choose another directory with --out")
}

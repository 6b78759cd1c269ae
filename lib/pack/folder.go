package pack

import (
	"errors"
	"strings"

	"github.com/stretcher/stretcher/lib/internal/command/hint"
	"github.com/stretcher/stretcher/lib/internal/release/manifest"
	"github.com/stretcher/stretcher/lib/internal/store/location"
)

// folder is a URL prefix, such as --to, that file names are appended to.
type folder struct {
	prefix string // ends in a slash
	query  string // begins with a question mark, or is empty
}

// parseFolder's errors are worded to follow the name of a flag.
func parseFolder(raw string) (folder, error) {
	l := location.Split(strings.TrimSpace(raw))
	prefix, query := l.Base, l.Query
	// An unset shell variable leaves only the scheme, and a file's name would then be read as the host.
	if strings.HasSuffix(prefix, "://") {
		return folder{}, hint.With(errors.New("has nothing after the scheme"),
			"name a folder, such as s3://releases/web/")
	}
	clean, err := location.Clean(strings.TrimSuffix(prefix, "/") + "/" + manifest.LatestName)
	if query != "" {
		query = "?" + query
	}
	return folder{strings.TrimSuffix(clean, manifest.LatestName), query}, err
}

func (f folder) url(name string) string { return f.prefix + name + f.query }

// name returns what a URL is called in the folder, if it is there.
func (f folder) name(url string) (string, bool) {
	return strings.CutPrefix(location.Split(url).Base, f.prefix)
}

// localPath returns the directory of a file URL, and "" for any other.
func (f folder) localPath() string {
	path, _ := location.Split(f.prefix).FilePath()
	return path
}

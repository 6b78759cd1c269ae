package pack

import (
	"errors"
	"net/url"
	"strings"

	"github.com/stretcher/stretcher/lib/internal/command/hint"
	"github.com/stretcher/stretcher/lib/internal/release/manifest"
)

// folder is a URL under which files are named.
type folder struct {
	prefix string // ends in a slash
	query  string // begins with a question mark, or is empty
}

// parseFolder's errors are worded to follow the name of a flag.
func parseFolder(raw string) (folder, error) {
	raw, _, _ = strings.Cut(strings.TrimSpace(raw), "#")
	prefix, query, _ := strings.Cut(raw, "?")
	if strings.HasSuffix(prefix, "://") { // as an unset variable leaves it; a file's name would pass for the host
		return folder{}, hint.With(errors.New("has nothing after the scheme"), "name a folder, such as s3://releases/web/")
	}
	clean, err := manifest.CleanURL(strings.TrimSuffix(prefix, "/") + "/" + manifest.LatestName)
	if query != "" {
		query = "?" + query
	}
	return folder{strings.TrimSuffix(clean, manifest.LatestName), query}, err
}

func (f folder) url(name string) string { return f.prefix + name + f.query }

// name returns what a URL is called in the folder, if it is there.
func (f folder) name(url string) (string, bool) {
	url, _, _ = strings.Cut(url, "?")
	return strings.CutPrefix(url, f.prefix)
}

// localPath returns the directory of a file URL, and "" for any other.
func (f folder) localPath() string {
	rest, ok := strings.CutPrefix(f.prefix, "file://")
	if !ok {
		return ""
	}
	path := rest[strings.IndexByte(rest, '/'):]
	if decoded, err := url.PathUnescape(path); err == nil {
		return decoded
	}
	return path
}

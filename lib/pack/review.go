package pack

import (
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/stretcher/stretcher/lib/internal/release/exclude"
	"github.com/stretcher/stretcher/lib/job"
)

// concern is a kind of entry that is seldom packed on purpose. Each gets one warning.
type concern struct{ what, remedy string }

var (
	history       = concern{"version control data is packed", "leave it out with --exclude"}
	secrets       = concern{"files that often hold secrets are packed", "leave them out with --exclude"}
	worldWritable = concern{"any user of a host can write to", "run chmod o-w"}
	intoBuild     = concern{"links point into the build directory, which hosts lack", "make them relative"}
	outside       = concern{"links lead out of the release", "each host needs what they point to"}
	toLeftOut     = concern{"links point to what is left out", "leave them out too, or keep their targets"}
	dangling      = concern{"links point to nothing", "remove them, or add their targets"}
)

var (
	historyNames = []string{".git", ".hg", ".svn", ".bzr", ".jj"}
	secretNames  = []string{
		".env", ".envrc", ".netrc", ".pgpass", ".git-credentials", ".ssh", ".aws",
		"id_rsa", "id_ecdsa", "id_ed25519",
	}
	// sampleSuffixes mark a file such as .env.example, which is meant to be published.
	sampleSuffixes = []string{".example", ".sample", ".template", ".dist", ".defaults"}
)

// review returns the warnings about the entries to pack. dir is the input, as the user named it.
func review(entries []entry, m *job.Manifest, dir string) (warnings []string) {
	tree := newHostTree(entries, m, dir)
	found := map[concern][]string{}
	reported := ""                  // a directory that is reported as a whole, with a final slash
	for _, e := range entries[1:] { // the top directory gets dest_mode
		if reported != "" && strings.HasPrefix(e.path, reported) {
			continue
		}
		name, mode := path.Base(e.path), e.info.Mode()
		var c concern
		suffix := ""
		switch isLink := mode&fs.ModeSymlink != 0; {
		case !isLink && slices.Contains(historyNames, name):
			c, reported = history, e.path+"/"
		case !isLink && isSecret(name, mode):
			c, reported = secrets, e.path+"/"
		case tree.excluded(e.path):
		case isLink && !tree.shared(e.path):
			target, _ := e.target() // an error fails the packing itself
			c, suffix = tree.follow(path.Dir(e.path), target), fmt.Sprintf(" -> %q", target)
		case !isLink && mode&0o002 != 0 && (!mode.IsDir() || mode&fs.ModeSticky == 0):
			c = worldWritable
		}
		if c != (concern{}) {
			found[c] = append(found[c], fmt.Sprintf("%q%s", e.path, suffix))
		}
	}
	for _, c := range []concern{history, secrets, worldWritable, intoBuild, outside, toLeftOut, dangling} {
		if labels := found[c]; len(labels) > 0 {
			warnings = append(warnings, fmt.Sprintf("%s: %s; %s", c.what, firstFew(labels), c.remedy))
		}
	}
	return warnings
}

func isSecret(name string, mode fs.FileMode) bool {
	if name == ".env" || strings.HasPrefix(name, ".env.") { // as a directory, it is a Python environment
		return !mode.IsDir() && !slices.Contains(sampleSuffixes, path.Ext(name))
	}
	return slices.Contains(secretNames, name)
}

func firstFew(labels []string) string {
	const shown = 3
	if len(labels) <= shown {
		return strings.Join(labels, ", ")
	}
	return fmt.Sprintf("%s and %s more", strings.Join(labels[:shown], ", "), humanize.Comma(int64(len(labels)-shown)))
}

// hostExcludes returns the manifest's exclude rules, as a host will apply them. Rules that do not parse
// count as none here: hosts report them.
func hostExcludes(m *job.Manifest, packed map[string]entry) *exclude.Filter {
	var fromFile []byte
	if e, ok := packed[m.ExcludeFrom]; ok && e.info.Mode().IsRegular() {
		fromFile, _ = e.readAll()
	}
	filter, _, err := exclude.New(fromFile, m.Excludes)
	if err != nil || m.SyncStrategy == job.Move {
		filter, _, _ = exclude.New(nil, nil)
	}
	return filter
}

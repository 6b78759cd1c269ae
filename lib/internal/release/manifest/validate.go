package manifest

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/stretcher/stretcher/lib/internal/command/hint"
	"github.com/stretcher/stretcher/lib/internal/release/checksum"
	"github.com/stretcher/stretcher/lib/internal/release/exclude"
	"github.com/stretcher/stretcher/lib/internal/store/location"
	"github.com/stretcher/stretcher/lib/job"
)

const (
	defaultMode    job.Mode = 0o755
	maxReportLines          = 100
	checksumFix             = "give what sha256sum prints for the archive"
	variableFix             = `write each variable as "NAME: value"`
)

// Validate checks a manifest, normalises its values and fills in its defaults. It is idempotent.
func Validate(m *job.Manifest) error {
	if m == nil {
		return hint.With(errors.New("the job has no manifest"), "start from st-fetch, or give st-verify a manifest")
	}
	checks := []func(*job.Manifest) error{
		checkCommands, checkStrategy, checkExcludes, checkKeep, checkShared,
		checkHealth, checkRollback, checkApp, checkRollout, checkLabels,
	}
	m.Src = strings.TrimSpace(m.Src)
	if m.Src == "" {
		checks = append(checks, checkWithoutSrc)
	} else {
		checks = append(checks, checkSrc, checkChecksum, checkDest)
	}
	for _, check := range checks {
		if err := check(m); err != nil {
			return err
		}
	}
	return nil
}

// checkWithoutSrc refuses a manifest that would report success with nothing deployed.
func checkWithoutSrc(m *job.Manifest) error {
	const fix = "add src, or remove dest and checksum to run only the commands"
	switch {
	case m.Dest != "":
		return invalid("dest", "is given, but src is not", fix)
	case m.Checksum != "":
		return invalid("checksum", "is given, but src is not", fix)
	case strings.TrimSpace(strings.Join(slices.Concat(m.Commands.Pre, m.Commands.Post), "")) == "":
		return invalid("", "nothing to do: there is no src, commands.pre or commands.post",
			"give src, checksum and dest, or commands to run")
	}
	return nil
}

func checkSrc(m *job.Manifest) error {
	url, err := location.Clean(m.Src)
	if err != nil {
		return invalid("src", err.Error(), hint.Of(err))
	}
	m.Src = url
	return nil
}

// checksumForms are the ways in which tools print a digest.
var checksumForms = []*regexp.Regexp{
	// BSD and OpenSSL
	regexp.MustCompile(`^(?P<label>md5|sha[\d-]+) ?\(.*\) ?= ?(?P<hex>[[:xdigit:]]+)$`),
	// bare, labelled, or as sha256sum prints it
	regexp.MustCompile(`^(?:(?P<label>md5|sha[\d-]+) *[:=] *)?\\?(?P<hex>[[:xdigit:]]+)(?:[ \t].*)?$`),
}

func checkChecksum(m *job.Manifest) error {
	text := strings.ToLower(strings.TrimSpace(m.Checksum))
	if text == "" {
		return invalid("checksum", "is required with src", checksumFix)
	}
	for _, form := range checksumForms {
		parts := form.FindStringSubmatch(text)
		if parts == nil {
			continue
		}
		sum, err := checksum.Parse(parts[form.SubexpIndex("hex")])
		if err != nil {
			return invalid("checksum", "has "+err.Error(), checksumFix)
		}
		label := strings.NewReplacer("sha2-", "sha", "-", "").Replace(parts[form.SubexpIndex("label")])
		if label != "" && label != sum.Algorithm() {
			return invalid("checksum", "is labelled "+label+", but has the length of "+sum.Algorithm(), checksumFix)
		}
		m.Checksum = string(sum)
		return nil
	}
	return invalid("checksum", "is not one MD5, SHA-1, SHA-256 or SHA-512 digest in hex", checksumFix)
}

func checkDest(m *job.Manifest) error {
	const fix = "name the application's directory in full, such as /srv/app"
	switch dest := strings.TrimSpace(m.Dest); {
	case dest == "":
		return invalid("dest", "is required with src", fix)
	case strings.ContainsAny(dest[:1], "~$"):
		return invalid("dest", "is not an absolute path",
			`no shell expands it; write it in full, or use {{ must_env "HOME" }}`)
	case !path.IsAbs(dest):
		return invalid("dest", "is not an absolute path", fix)
	case strings.ContainsFunc(dest, unicode.IsControl):
		return invalid("dest", "has a line break or another control character in it", fix)
	case path.Clean(dest) == "/":
		return invalid("dest", "is the root directory, where a deploy would delete the system", fix)
	case strings.TrimSpace(path.Clean(dest)) != path.Clean(dest):
		return invalid("dest", "names a directory that ends in a space", fix)
	default:
		m.Dest = path.Clean(dest)
	}
	if m.DestMode == nil {
		m.DestMode = new(defaultMode)
	}
	return nil
}

func checkStrategy(m *job.Manifest) error {
	m.SyncStrategy = job.Strategy(strings.ToLower(strings.TrimSpace(string(m.SyncStrategy))))
	if !slices.Contains([]job.Strategy{"", job.Rsync, job.Move, job.Symlink}, m.SyncStrategy) {
		return invalid("sync_strategy", "is not a known strategy", "use rsync, symlink or mv")
	}
	if m.Src != "" {
		m.SyncStrategy = cmp.Or(m.SyncStrategy, job.Rsync)
	}
	m.DestModeGiven = m.DestModeGiven && m.SyncStrategy == job.Symlink // no other strategy adds to the default
	return nil
}

func checkExcludes(m *job.Manifest) error {
	if _, _, err := exclude.New(nil, m.Excludes); err != nil {
		return invalid("excludes", err.Error(), hint.Of(err))
	}
	if m.ExcludeFrom == "" {
		return nil
	}
	name := path.Clean(strings.TrimLeft(m.ExcludeFrom, "/"))
	if first, _, _ := strings.Cut(name, "/"); first == "." || first == ".." {
		return invalid("exclude_from", "is not a file inside the archive",
			"give its path from the top of the archive, such as config/excludes.txt")
	}
	m.ExcludeFrom = name
	return nil
}

func checkCommands(m *job.Manifest) error {
	c := m.Commands
	if c.ReportLines < 0 || c.ReportLines > maxReportLines {
		return invalid("commands.report_lines", fmt.Sprintf("is not from 0 to %d", maxReportLines),
			"give fewer lines; the host's log has all of the output")
	}
	for _, list := range job.HookLists() {
		for _, h := range c.Hooks(list) {
			if err := checkHook(m, "commands."+string(list), h); err != nil {
				return err
			}
		}
	}
	for name, value := range c.Env {
		if fault := checkVariable(name, value); fault != "" {
			return invalid("commands.env", fault, variableFix)
		}
	}
	return nil
}

// checkVariable says why a process cannot be given this variable, or returns "".
func checkVariable(name, value string) (fault string) {
	switch {
	case name == "" || strings.Contains(name, "="):
		return `the name of a variable is empty or has "=" in it`
	case strings.Contains(name+value, "\x00"):
		return "a variable has a NUL byte in it"
	}
	return ""
}

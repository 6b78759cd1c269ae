package manifest

import (
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"gopkg.in/yaml.v3"

	"github.com/stretcher/stretcher/lib/internal/command/spelling"
	"github.com/stretcher/stretcher/lib/job"
)

// hookKeys are the keys of a hook that is written as a map.
func (d *document) hookKeys(h *job.Hook) keys {
	return keys{
		"run":     d.command(&h.Run),
		"name":    word(d, &h.Name),
		"dir":     d.required(&h.Dir),
		"user":    d.required(&h.User),
		"timeout": d.duration(&h.Timeout),

		"once":         d.guard(&h.Once),
		"irreversible": d.guard(&h.Irreversible),
	}
}

// hooks decodes a list of hooks, and leaves out the blank ones.
func (d *document) hooks(into *job.Commands, list job.HookList) setter {
	return func(key string, n *yaml.Node) error {
		var hooks []job.Hook
		err := d.eachNode(key, n, func(n *yaml.Node) error {
			h, err := d.hook(key, n)
			if strings.TrimSpace(h.Run) != "" {
				hooks = append(hooks, h)
			}
			return err
		})
		into.SetHooks(list, hooks)
		return err
	}
}

// hook decodes a command, or a map with one. No key of the map is ever ignored, since a later release
// may add one that says when the command must not run.
func (d *document) hook(key string, n *yaml.Node) (h job.Hook, err error) {
	known := d.hookKeys(&h)
	if !isHookMap(n, known) {
		err = d.command(&h.Run)(key, n)
		return h, err
	}
	err = d.eachEntry(key, n, func(e entry) error {
		if set, ok := known[e.name]; ok {
			return set(join(key, e.name), e.value)
		}
		return d.unknownHookKey(key, e, known)
	})
	if err != nil {
		return h, err
	}
	if strings.TrimSpace(h.Run) == "" {
		if d.leftToHosts(key) {
			return job.Hook{}, nil
		}
		return h, d.fail(n.Line, key, "a hook has no run", "give its command, as in {run: bin/migrate, dir: .}")
	}
	if option, fault, fix := checkHookOptions(h.HookOptions); fault != "" {
		return h, d.fail(n.Line, join(key, option), fault, fix)
	}
	return h, nil
}

// isHookMap tells a hook's map from a command that YAML takes for one, such as `echo done: ok` or `{ a; b; }`.
func isHookMap(n *yaml.Node, known keys) bool {
	if n.Kind == yaml.AliasNode {
		n = n.Alias
	}
	if n.Kind != yaml.MappingNode {
		return false
	}
	for pair := range slices.Chunk(n.Content, 2) {
		name := pair[0].Value
		if known[name] != nil || name != "" && !strings.Contains(name, " ") && !isNull(pair[1]) {
			return true
		}
	}
	return false
}

func (d *document) unknownHookKey(parent string, e entry, known keys) error {
	names := slices.Sorted(maps.Keys(known))
	fault, fix := "unknown key", "a hook has the keys "+strings.Join(names, ", ")
	if meant := spelling.Nearest(e.name, names); meant != "" {
		fault += "; did you mean " + meant + "?"
	} else if isNull(e.value) {
		// This is likely a part of the command, which may be a secret.
		return d.fail(e.line, parent, "a hook has an unknown key without a value",
			"inside { }, put a command with a comma in quotes")
	}
	return d.fail(e.line, join(parent, d.shown(e.name)), fault, fix)
}

func (d *document) command(into *string) setter {
	return func(key string, n *yaml.Node) error {
		text, err := d.scalar(key, n)
		if strings.Contains(text, "\u00a0") && strings.TrimSpace(text) != "" {
			d.warn(n.Line, key, "a command has a no-break space, which the shell does not take for a space")
		}
		if trimmed := strings.Trim(text, " \t"); !strings.HasSuffix(trimmed, `\`) { // that space is escaped
			text = trimmed
		}
		*into = text
		return err
	}
}

// required decodes a word that may not be empty. Otherwise an empty variable in a template would have
// a hook run as root, or in another directory.
func (d *document) required(into *string) setter {
	return func(key string, n *yaml.Node) error {
		if err := word(d, into)(key, n); err != nil || *into != "" || d.leftToHosts(key) {
			return err
		}
		return d.fail(n.Line, key, "is empty", "give it a value, or leave the key out")
	}
}

// guard decodes a boolean that may not be empty. Otherwise an empty variable in a template would turn it off.
func (d *document) guard(into *bool) setter {
	return func(key string, n *yaml.Node) error {
		if err := d.required(new(string))(key, n); err != nil {
			return err
		}
		return d.boolean(into)(key, n)
	}
}

var userAndGroup = regexp.MustCompile(`^[^:\s\pC$][^:\s\pC]*(:[^:\pC]+)?$`)

// checkHookOptions names an option that no host could follow. The fault is "" if there is none.
func checkHookOptions(o job.HookOptions) (option, fault, fix string) {
	const control = "has a line break or another control character in it"
	switch {
	case strings.ContainsFunc(o.Name, unicode.IsControl):
		return "name", control, "give a few words for the log"
	case strings.ContainsFunc(o.Dir, unicode.IsControl):
		return "dir", control, "name one directory"
	case strings.IndexAny(o.Dir, "~$") == 0:
		return "dir", "is not expanded by a shell", "write . for the release, a path below it, or an absolute path"
	case o.User != "" && !userAndGroup.MatchString(o.User):
		return "user", "is neither USER nor USER:GROUP", "give names or numbers, such as app or 1000:1000"
	}
	return "", "", ""
}

// checkHook checks a hook that is found at a key of m.
func checkHook(m *job.Manifest, key string, h job.Hook) error {
	if strings.Contains(h.Run, "\x00") {
		block, _, _ := strings.Cut(key, ".")
		return invalid(block, "a command has a NUL byte in it", `use single quotes, where \0 stays as it is written`)
	}
	if option, fault, fix := checkHookOptions(h.HookOptions); fault != "" {
		return invalid(join(key, option), fault, fix)
	}
	if h.Dir != "" && !path.IsAbs(h.Dir) && m.Src == "" {
		return invalid(key, "a hook's dir is relative to the release, and without src there is none",
			"give an absolute path")
	}
	return checkFleetOptions(m, key, h.HookOptions)
}

// checkFleetOptions checks once and irreversible, which are kept in Consul under the app's name.
func checkFleetOptions(m *job.Manifest, key string, o job.HookOptions) error {
	option := "irreversible"
	if o.Once {
		option = "once"
	}
	switch {
	case !o.Once && !o.Irreversible:
	case key != "commands.pre" && key != "commands.post":
		return invalid(key, option+" works only in commands.pre and commands.post",
			"move the hook there, or remove "+option)
	case m.App == "":
		return invalid(key, "a hook with "+option+" needs app, and Consul",
			"name the app whose hosts share the hook, as in app: web")
	}
	return nil
}

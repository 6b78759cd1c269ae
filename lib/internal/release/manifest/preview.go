package manifest

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"
	"text/template/parse"

	"gopkg.in/yaml.v3"

	"github.com/stretcher/stretcher/lib/job"
)

// marker replaces a value that depends on an environment variable, which only the hosts know.
const marker = "stretcher_unknown_value"

const shapeUnknown = "variables decide on the manifest's shape, so it cannot be checked here, " +
	"and app and rollout are not known"

var (
	quotedString = regexp.MustCompile(stringLiteral)
	usesVariable = regexp.MustCompile(`\b(env|must_env)\b|\$`)
	anyAction    = regexp.MustCompile(`\{\{.*?\}\}`)
	blockAction  = regexp.MustCompile(`\{\{-?\s*(if|else|with|end)\b.*?\}\}`)
)

// Preview is Parse for the build host, which does not know the hosts' environment.
// What depends on a variable is not checked, and is left out of the result; if
// that is app or any part of rollout, a warning says so.
func Preview(data []byte) (m *job.Manifest, warnings []string, err error) {
	text, err := decodeText(data)
	if err != nil {
		return nil, nil, err
	}
	p := &preview{document: newDocument(text)}
	m, err = p.read()
	return m, p.warnings, err
}

type preview struct {
	*document
	reshaped bool // whole lines depend on a variable, and were left out
}

func (p *preview) read() (*job.Manifest, error) {
	if err := p.expandEdited(func(string) (string, bool) { return "", false }, p.maskTemplate); err != nil {
		return nil, err
	}
	root, err := p.parseYAML()
	if err != nil && p.reshaped {
		p.warn(0, "", shapeUnknown)
		return new(job.Manifest), nil
	} else if err != nil {
		return nil, err
	}
	p.maskValues("", root)
	m, err := p.decode(root)
	if err != nil {
		return nil, err
	}
	if _, given := p.keyLines["src"]; given && m.Src == "" && !p.unknown["src"] {
		return nil, p.locate(invalid("src", "is empty",
			"give the archive's URL, or remove src to run only the commands"))
	}
	p.addPlaceholders(m)
	if err := Validate(m); err != nil {
		return nil, p.locate(err)
	}
	if !p.unknown["rollback"] {
		p.warnOfUnusedKeys(m)
	}
	p.removePlaceholders(m)
	return m, nil
}

// maskTemplate replaces each action that reads a variable: by the marker where
// it gives a value, and by nothing where it gives whole lines.
func (p *preview) maskTemplate(root *parse.ListNode) {
	lines := strings.Split(p.written, "\n")
	lineOf := func(i int) int {
		if i == len(root.Nodes) {
			return len(lines) - 1
		}
		return strings.Count(p.written[:root.Nodes[i].Position()], "\n")
	}
	for i, n := range root.Nodes {
		action, isAction := n.(*parse.ActionNode)
		if n.Type() == parse.NodeText ||
			isAction && !usesVariable.MatchString(quotedString.ReplaceAllString(n.String(), "")) {
			continue
		}
		first, text := lineOf(i), ""
		switch line := strings.TrimSpace(lines[first]); {
		case isAction && len(action.Pipe.Decl) > 0: // an assignment prints nothing
		case isAction && anyAction.ReplaceAllString(line, "") == "":
			p.leaveOut(lines, first, first)
		case !isAction && (strings.Contains(n.String(), "\n") || strings.HasPrefix(line, "{{")):
			last := lineOf(i + 1)
			for last > first && !blockAction.MatchString(lines[last]) { // -}} has skipped to the next line
				last--
			}
			p.leaveOut(lines, first, last)
		default:
			text = marker
		}
		root.Nodes[i] = &parse.TextNode{NodeType: parse.NodeText, Pos: n.Position(), Text: []byte(text)}
	}
}

// leaveOut marks as unknown the keys that these lines, counted from 0, set or add to.
func (p *preview) leaveOut(lines []string, first, last int) {
	p.reshaped = true
	bare := slices.Clone(lines[:last+1])
	for i := first; i <= last; i++ {
		bare[i] = blockAction.ReplaceAllString(bare[i], "")
		content := strings.TrimSpace(bare[i])
		if content == "" || content[0] == '#' {
			continue
		}
		if !leadingKey.MatchString(bare[i]) {
			indent := strings.Index(bare[i], content)
			if content[0] == '-' { // a list may stand at the depth of its key
				indent++
			}
			bare[i] = strings.Repeat(" ", indent) + marker + ":"
		}
		p.unknown[strings.TrimSuffix(keyAt(strings.Join(bare[:i+1], "\n"), i+1), "."+marker)] = true
	}
}

// maskValues removes every key and value that contains the marker, and marks its key as unknown.
func (p *preview) maskValues(key string, n *yaml.Node) {
	switch n.Kind {
	case yaml.ScalarNode:
		if strings.Contains(n.Value, marker) {
			p.unknown[key] = true
			*n = yaml.Node{Kind: yaml.ScalarNode, Tag: "!!null", Line: n.Line, Column: n.Column, Anchor: marker}
		}
	case yaml.AliasNode:
		p.maskAlias(key, n.Alias)
	case yaml.MappingNode:
		var kept []*yaml.Node
		for pair := range slices.Chunk(n.Content, 2) {
			if name := pair[0].Value; strings.Contains(name, marker) {
				p.unknown[cmp.Or(key, marker)] = true
				continue
			} else if pair[0].Tag == "!!merge" {
				p.maskValues(key, pair[1])
			} else {
				p.maskValues(join(key, name), pair[1])
			}
			kept = append(kept, pair...)
		}
		n.Content = kept
	default:
		for _, item := range n.Content {
			p.maskValues(key, item)
		}
	}
}

// maskAlias marks an alias's key as unknown if maskValues removed something from its target.
func (p *preview) maskAlias(key string, target *yaml.Node) {
	p.budget--
	if p.depth >= maxDepth || p.budget < 0 { // decoding reports both
		return
	}
	p.depth++
	defer func() { p.depth-- }()
	switch {
	case target.Anchor == marker:
		p.unknown[key] = true
	case target.Kind == yaml.AliasNode:
		p.maskAlias(key, target.Alias)
	case target.Kind == yaml.MappingNode:
		for pair := range slices.Chunk(target.Content, 2) {
			if pair[0].Tag == "!!merge" {
				p.maskAlias(key, pair[1])
			} else {
				p.maskAlias(join(key, pair[0].Value), pair[1])
			}
		}
	default:
		for _, item := range target.Content {
			p.maskAlias(key, item)
		}
	}
}

// depends reports whether a key, or anything below it, depends on a variable.
func (d *document) depends(key string) bool {
	return slices.ContainsFunc(slices.Collect(maps.Keys(d.unknown)), func(unknown string) bool {
		return strings.HasPrefix(unknown+".", key+".")
	})
}

// leftToHosts reports whether a value that seems to be missing at a key may come from a variable.
func (d *document) leftToHosts(key string) bool {
	block, _, _ := strings.Cut(key, ".")
	return d.depends(block)
}

// addPlaceholders gives unknown keys values that pass Validate.
func (p *preview) addPlaceholders(m *job.Manifest) {
	for key, value := range map[string]struct {
		into *string
		text string
	}{
		"src": {&m.Src, "file:///" + marker}, "checksum": {&m.Checksum, strings.Repeat("0", 64)},
		"dest": {&m.Dest, "/" + marker}, "app": {&m.App, marker},
	} {
		if p.unknown[key] {
			*value.into = value.text
		}
	}
	if p.unknown["sync_strategy"] && m.Src != "" {
		m.SyncStrategy = job.Symlink
	}
	if p.depends("health") {
		m.Health = nil
	}
	if p.depends("rollout") {
		m.Rollout = nil
	}
	if p.depends("commands") {
		m.Commands.Pre = append(m.Commands.Pre, marker)
	}
}

// removePlaceholders undoes addPlaceholders, and clears the defaults of unknown keys.
func (p *preview) removePlaceholders(m *job.Manifest) {
	for key, into := range map[string]*string{"src": &m.Src, "checksum": &m.Checksum, "dest": &m.Dest, "app": &m.App} {
		if p.unknown[key] {
			*into = ""
		}
	}
	if p.unknown["sync_strategy"] {
		m.SyncStrategy = ""
	}
	if p.depends("commands") {
		m.Commands.Pre = m.Commands.Pre[:len(m.Commands.Pre)-1]
	}
	if p.unknown["app"] {
		p.warn(p.keyLines["app"], "app", "depends on a variable, so only the hosts know it")
	}
	if p.depends("rollout") || p.unknown["app"] && m.Rollout != nil {
		m.Rollout = nil
		p.warn(p.keyLines["rollout"], "rollout", "depends on a variable, so only the hosts know it")
	}
}

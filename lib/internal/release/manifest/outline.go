package manifest

import (
	"regexp"
	"strconv"
	"strings"

	"gopkg.in/yaml.v3"
)

// setting is what a manifest says at one key.
type setting struct {
	values []string
	list   bool
}

// outline is a manifest's settings by their dotted keys, with template actions as they are written.
type outline map[string]setting

const hiddenValue = "(value not shown)"

var (
	wholeAction = regexp.MustCompile(`(?s)\{\{(?:` + stringLiteral + `|.)*?\}\}`)
	actionToken = regexp.MustCompile(`stretcher_action_(\d+)_`)
	// actionLine begins with an action that is no part of a key's name.
	actionLine = regexp.MustCompile(`(?m)^[ \t]*(stretcher_action_\d+_)+([^:\w]|$)`)
	opensBlock = regexp.MustCompile(`^\{\{-?\s*(if|with)\b[^}]*\}\}$`)
	secretKey  = regexp.MustCompile(`(^|\.)(env|headers)(\.|$)`)
	secretFlow = regexp.MustCompile(`\b(env|headers)["']?\s*:\s*\{`)
)

// mayBeSecret reports whether a value is a variable or a header, or has some in braces.
func mayBeSecret(key, value string) bool {
	return secretKey.MatchString(key) && !strings.HasPrefix(key, labelsKey) || secretFlow.MatchString(value)
}

// outliner reads a manifest in which a token stands for each template action.
type outliner struct {
	*document
	actions []string
	found   outline
}

// outlineKeys reads a manifest as YAML. That fails if a template decides on whole lines.
func outlineKeys(data []byte) (found outline, ok bool) {
	text, err := decodeText(data)
	if err != nil || text == "" {
		return outline{}, err == nil
	}
	known := &preview{document: newDocument(text)}
	if _, err := known.read(); err != nil || known.reshaped {
		return nil, false
	}
	o := &outliner{found: outline{}}
	if known.templated {
		text = wholeAction.ReplaceAllStringFunc(text, func(action string) string {
			o.actions = append(o.actions, action)
			return "stretcher_action_" + strconv.Itoa(len(o.actions)-1) + "_"
		})
	}
	o.document = newDocument(text)
	root, err := o.parseYAML()
	if err != nil || actionLine.MatchString(text) {
		return nil, false
	}
	err = o.eachEntry("", root, func(e entry) error {
		if _, isKnown := known.keyLines[e.name]; !isKnown && !actionToken.MatchString(e.name) {
			return nil // hosts ignore it; what it anchors shows where that is used
		}
		return o.add(o.restore(e.name), e.value)
	})
	return o.found, err == nil
}

func (o *outliner) restore(text string) string {
	return actionToken.ReplaceAllStringFunc(text, func(token string) string {
		number, err := strconv.Atoi(actionToken.FindStringSubmatch(token)[1])
		if err != nil || number >= len(o.actions) {
			return token
		}
		return o.actions[number]
	})
}

func (o *outliner) add(key string, n *yaml.Node) error {
	return o.follow(key, n, func(n *yaml.Node) error {
		switch {
		case key == "rollout" && len(n.Content) == 0: // an empty block turns it on
			o.found[key] = setting{values: []string{"{}"}}
		case isNull(n) && !secretKey.MatchString(key):
			delete(o.found, key)
		case n.Kind == yaml.MappingNode && !isHookKey(key):
			return o.eachEntry(key, n, func(e entry) error { return o.add(join(key, o.restore(e.name)), e.value) })
		default:
			s := setting{list: n.Kind == yaml.SequenceNode}
			err := o.eachNode(key, n, func(item *yaml.Node) error {
				value, err := o.oneLine(key, item)
				s.values = append(s.values, value)
				return err
			})
			o.found[key] = s
			return err
		}
		return nil
	})
}

// oneLine spells a value, and a hook's map in braces.
func (o *outliner) oneLine(key string, n *yaml.Node) (text string, err error) {
	err = o.follow(key, n, func(n *yaml.Node) error {
		if n.Kind != yaml.MappingNode {
			text = o.restore(strings.TrimSpace(n.Value))
			return nil
		}
		var pairs []string
		err := o.eachEntry(key, n, func(e entry) error {
			value, err := o.oneLine(key, e.value)
			pairs = append(pairs, o.restore(e.name)+": "+value)
			return err
		})
		text = "{" + strings.Join(pairs, ", ") + "}"
		return err
	})
	return text, err
}

// outlineLines files each line of a manifest under the key that its indentation gives it.
func outlineLines(data []byte) outline {
	type level struct {
		indent int
		key    string
	}
	text, _ := decodeText(data)
	found, levels := outline{}, []level{{indent: -1}}
	var opened []string // actions that begin a block, which belong to the key of the line after them
	for line := range strings.Lines(text) {
		value := strings.TrimSpace(line)
		if value == "" || value[0] == '#' && !strings.Contains(value, "{{") {
			continue
		}
		if opensBlock.MatchString(value) {
			opened = append(opened, value)
			continue
		}
		parts := leadingKey.FindStringSubmatch(line)
		if parts != nil {
			for levels[len(levels)-1].indent >= len(parts[1]) {
				levels = levels[:len(levels)-1]
			}
		}
		key := levels[len(levels)-1].key
		if parts != nil && !isHookKey(key) && len(levels) < maxDepth {
			key, value = join(key, parts[2]), strings.TrimSpace(line[len(parts[0]):])
			levels = append(levels, level{len(parts[1]), key})
		}
		if value != "" {
			opened = append(opened, strings.TrimPrefix(value, "- "))
		}
		found[key], opened = setting{append(found[key].values, opened...), parts == nil || found[key].list}, nil
	}
	return found
}

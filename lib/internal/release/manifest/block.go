package manifest

import (
	"maps"
	"slices"
	"strings"

	"github.com/stretcher/stretcher/lib/internal/command/spelling"
	"gopkg.in/yaml.v3"
)

// maxDepth limits the nesting of aliases, which stops one that contains itself.
const maxDepth = 50

// setter decodes a key's value into a field. key is the dotted name, for messages.
type setter func(key string, value *yaml.Node) error

// keys are the keys of one block.
type keys map[string]setter

// entry is one key of a mapping.
type entry struct {
	name   string
	line   int
	value  *yaml.Node
	merged bool // it came in through <<
}

// block decodes a mapping with known keys.
func (d *document) block(known keys) setter {
	return func(key string, n *yaml.Node) error {
		return d.eachEntry(key, n, func(e entry) error {
			set, ok := known[e.name]
			if !ok {
				return d.unknownKey(key, e, known)
			}
			d.keyLines[join(key, e.name)] = e.line
			return set(join(key, e.name), e.value)
		})
	}
}

// optional decodes a block whose presence turns a feature on, even if it is empty.
func optional[T any](d *document, into **T, known func(*T) keys) setter {
	return func(key string, n *yaml.Node) error {
		if *into == nil {
			*into = new(T)
		}
		return d.block(known(*into))(key, n)
	}
}

// eachEntry visits a mapping's keys in the order in which the original stretcher's parser, yaml.v2,
// assigns them: a later key wins, even one merged in with <<, and a repeated block is merged.
func (d *document) eachEntry(key string, n *yaml.Node, visit func(entry) error) error {
	given := map[string]bool{}
	return d.flatten(key, n, false, func(e entry) error {
		if given[e.name] && e.merged {
			d.warn(e.line, join(key, d.shown(e.name)), "comes in through a later <<, and so wins; put << first")
		} else if given[e.name] {
			d.warn(e.line, join(key, d.shown(e.name)), "is repeated; the later value wins, and blocks are merged")
		}
		given[e.name] = given[e.name] || !e.merged
		return visit(e)
	})
}

func (d *document) flatten(key string, n *yaml.Node, merged bool, visit func(entry) error) error {
	return d.follow(key, n, func(n *yaml.Node) error {
		switch {
		case isNull(n):
			return nil
		case merged && n.Kind == yaml.SequenceNode: // the first in the list wins
			for _, item := range slices.Backward(n.Content) {
				if err := d.flatten(key, item, true, visit); err != nil {
					return err
				}
			}
			return nil
		case n.Kind != yaml.MappingNode && key == "":
			return d.fail(n.Line, "", "expected keys such as src, dest and commands",
				`a manifest is YAML or JSON with one "key: value" a line`)
		case n.Kind != yaml.MappingNode:
			return d.fail(n.Line, key, "expected keys with values",
				`write one "key: value" a line, indented below it and without a dash`)
		}
		for pair := range slices.Chunk(n.Content, 2) {
			name, err := d.scalar(key, pair[0])
			if err == nil && pair[0].Tag == "!!merge" {
				err = d.flatten(key, pair[1], true, visit)
			} else if err == nil {
				err = visit(entry{strings.TrimSpace(name), pair[0].Line, pair[1], merged})
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// follow calls visit with n, or with its target if n is an alias, and subtracts its size from the
// budget.
func (d *document) follow(key string, n *yaml.Node, visit func(*yaml.Node) error) error {
	if n.Kind == yaml.AliasNode {
		d.depth++
		if d.depth > maxDepth {
			return d.fail(n.Line, key, "an alias contains itself, or is nested too deeply", "write the value out")
		}
		defer func() { d.depth-- }()
		n = n.Alias
	}
	d.budget -= len(n.Value) + 1
	if d.budget < 0 {
		return tooLarge("once its aliases are expanded")
	}
	return visit(n)
}

// unknownKey fails for a key that looks misspelled or misplaced, and warns about other unknown keys.
// Keys that start with x-, or that only hold an anchor, are ignored silently.
func (d *document) unknownKey(parent string, e entry, known keys) error {
	anchored := e.value.Anchor != ""
	if strings.HasPrefix(e.name, "x-") || anchored && strings.IndexAny(e.name, "._") == 0 {
		return nil
	}
	meant := misplaced[join(parent, strings.ToLower(e.name))]
	if name := spelling.Nearest(e.name, slices.Sorted(maps.Keys(known))); meant == "" && name != "" {
		meant = join(parent, name)
	}
	if meant != "" {
		return d.fail(e.line, join(parent, d.shown(e.name)), "unknown key; did you mean "+meant+"?",
			"correct its spelling or indentation; a key of your own can start with x-")
	}
	if !anchored {
		d.warn(e.line, join(parent, d.shown(e.name)), "unknown key, ignored")
	}
	return nil
}

func join(parent, name string) string {
	if parent == "" {
		return name
	}
	return parent + "." + name
}

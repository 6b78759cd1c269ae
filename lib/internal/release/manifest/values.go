package manifest

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"gopkg.in/yaml.v3"

	"github.com/stretcher/stretcher/lib/internal/release/exclude"
	"github.com/stretcher/stretcher/lib/job"
)

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.Tag == "!!null" }

// scalar returns a value as it is spelled, whatever type YAML would give it. Null is "".
func (d *document) scalar(key string, n *yaml.Node) (text string, err error) {
	err = d.follow(key, n, func(n *yaml.Node) error {
		switch {
		case n.Kind == yaml.MappingNode && n.Style&yaml.FlowStyle != 0:
			return d.fail(n.Line, key, "expected text, but a value in { } is read as keys", quoteFix)
		case n.Kind == yaml.MappingNode:
			return d.fail(n.Line, key, `expected text, but a value with ": " in it is read as a key`,
				quoteFix+", or check the indentation")
		case n.Kind == yaml.SequenceNode:
			return d.fail(n.Line, key, "expected text, but found a list",
				"give one value; if it starts with [ or -, "+quoteFix)
		case d.losesBang(n):
			return d.fail(n.Line, key, "a leading ! is read as a YAML tag and would be lost",
				quoteFix+", as in '! grep x'")
		case n.Tag == "!!binary":
			if n.Decode(&text) != nil || !utf8.ValidString(text) {
				return d.fail(n.Line, key, "a !!binary value is not UTF-8 text in base64", "write it as plain text")
			}
		case !isNull(n):
			text = n.Value
		}
		return nil
	})
	return text, err
}

// losesBang reports whether the parser took a scalar's first word for a YAML tag. A lone "!" leaves no
// trace in the node, so it is looked up in the text. One before single quotes is allowed: Ruby's YAML
// writer puts it there, with no meaning.
func (d *document) losesBang(n *yaml.Node) bool {
	if n.Style&yaml.TaggedStyle != 0 {
		return !slices.Contains([]string{"!!str", "!!int", "!!float", "!!bool", "!!null", "!!binary", "!!merge"}, n.Tag)
	}
	rest := d.from(n.Line, n.Column)
	if n.Anchor != "" && len(rest) > len(n.Anchor) && rest[0] == '&' {
		rest = rest[1+len(n.Anchor):]
		for len(rest) > 0 && (rest[0] == ' ' || rest[0] == '\t') {
			rest = rest[1:]
		}
	}
	return len(rest) > 0 && rest[0] == '!' && n.Style&yaml.SingleQuotedStyle == 0
}

// word decodes a string and trims the spaces around it.
func word[T ~string](d *document, into *T) setter {
	return func(key string, n *yaml.Node) error {
		text, err := d.scalar(key, n)
		*into = T(strings.TrimSpace(text))
		return err
	}
}

func (d *document) duration(into *job.Duration) setter {
	return func(key string, n *yaml.Node) error {
		var text string
		*into = 0
		if err := word(d, &text)(key, n); err != nil || text == "" {
			return err
		}
		if into.UnmarshalText([]byte(strings.ToLower(strings.ReplaceAll(text, " ", "")))) != nil {
			return d.fail(n.Line, key, "is not a duration", "write it as 30s, 5m, 1h30m or a number of seconds")
		}
		return nil
	}
}

func (d *document) boolean(into *bool) setter {
	return func(key string, n *yaml.Node) error {
		var text string
		if err := word(d, &text)(key, n); err != nil {
			return err
		}
		switch strings.ToLower(text) {
		case "true", "yes", "on", "1":
			*into = true
		case "false", "no", "off", "0", "":
			*into = false
		default:
			return d.fail(n.Line, key, "is neither true nor false", "write one of the two")
		}
		return nil
	}
}

func (d *document) count(into **int) setter {
	return func(key string, n *yaml.Node) error {
		var text string
		*into = nil
		if err := word(d, &text)(key, n); err != nil || text == "" {
			return err
		}
		number, err := strconv.ParseUint(text, 10, 31)
		if err != nil {
			return d.fail(n.Line, key, "is not a whole number", "write it in digits, such as 5")
		}
		*into = new(int(number))
		return nil
	}
}

// mode reads digits as octal, except for the unquoted numbers 448 to 511: that is how programs write
// 0700 to 0777 in decimal.
func (d *document) mode(into **job.Mode) setter {
	return func(key string, n *yaml.Node) error {
		var text string
		*into = nil
		if err := word(d, &text)(key, n); err != nil || text == "" {
			return err
		}
		if n.Kind == yaml.AliasNode {
			n = n.Alias
		}
		bits, err := strconv.ParseUint(text, 8, 12)
		decimal, _ := strconv.Atoi(text)
		if n.Tag == "!!int" && len(text) == 3 && 0o700 <= decimal && decimal <= 0o777 {
			if err == nil {
				d.warn(n.Line, key,
					fmt.Sprintf("a bare %d is decimal, and means 0%o; write 0%[1]d for octal", decimal, decimal))
			}
			bits, err = uint64(decimal), nil
		} else if err != nil && text[0] == '0' {
			bits, err = strconv.ParseUint(text, 0, 12) // 0o755, 0x1ed
		}
		if err != nil {
			return d.fail(n.Line, key, "is not a mode", "write up to four octal digits, such as 0755 or 2775")
		}
		*into = new(job.Mode(bits))
		return nil
	}
}

// variables decodes a block of environment variables, adding to those already there.
func (d *document) variables(into *map[string]string) setter {
	return func(key string, n *yaml.Node) error {
		return d.eachEntry(key, n, func(e entry) error {
			value, err := d.scalar(key, e.value)
			if err != nil {
				return err
			}
			if fault := checkVariable(e.name, value); fault != "" {
				return d.fail(e.line, key, fault, variableFix)
			}
			d.warnOfVariable(key, e, value)
			if *into == nil {
				*into = map[string]string{}
			}
			(*into)[e.name] = value
			return nil
		})
	}
}

var variableReference = regexp.MustCompile(`\$\{?[A-Za-z_]\w*`)

// warnOfVariable warns of $NAME in a value that no shell reads. One that a template inserted is just data.
func (d *document) warnOfVariable(key string, e entry, value string) {
	reference := variableReference.FindString(value)
	if reference == "" || len(d.warnings) > maxWarnings || d.templated && !strings.Contains(d.written, reference) {
		return
	}
	d.warn(e.line, join(key, d.shown(e.name)),
		`a $NAME in this value is not expanded; {{ must_env "NAME" }} gives the host's value`)
}

// eachItem visits the text of each item of a list that is not blank.
func (d *document) eachItem(key string, n *yaml.Node, visit func(text string, line int) error) error {
	return d.eachNode(key, n, func(n *yaml.Node) error {
		text, err := d.scalar(key, n)
		if err != nil || strings.TrimSpace(text) == "" {
			return err
		}
		return visit(text, n.Line)
	})
}

// eachNode visits the items of a list. A single value is a list of one, and an alias of a list is spliced in.
func (d *document) eachNode(key string, n *yaml.Node, item func(*yaml.Node) error) error {
	if n.Kind == yaml.ScalarNode {
		if n.Style == 0 && !strings.Contains(string(d.from(n.Line, n.Column)), n.Value) && n.Anchor == "" {
			return d.fail(n.Line, key, "these lines would be joined into one", `start each with "- "`)
		}
		return item(n)
	}
	return d.follow(key, n, func(n *yaml.Node) error {
		if n.Kind != yaml.SequenceNode {
			return item(n)
		}
		for _, child := range n.Content {
			var err error
			if child.Kind == yaml.AliasNode {
				err = d.eachNode(key, child, item)
			} else {
				err = item(child)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

func (d *document) patterns(into *[]string) setter {
	return func(key string, n *yaml.Node) error {
		*into = nil
		return d.eachItem(key, n, func(text string, line int) error {
			text = strings.TrimSpace(text)
			unsigned := strings.TrimPrefix(strings.TrimPrefix(text, "+ "), "- ")
			if strings.Contains(text, "\n") || n.Kind == yaml.ScalarNode && strings.ContainsAny(unsigned, " ,") {
				return d.fail(line, key, "this could be one pattern or several",
					`write a list, with "- " before each pattern`)
			}
			_, warnings, err := exclude.New(nil, []string{text})
			if err != nil {
				return d.fail(line, key, err.Error(), "shorten or remove it")
			}
			for _, warning := range warnings {
				d.warn(line, key, strings.Replace(warning, strconv.Quote(text), `"`+d.shown(text)+`"`, 1))
			}
			*into = append(*into, text)
			return nil
		})
	}
}

func (d *document) paths(into *[]string) setter {
	return func(key string, n *yaml.Node) error {
		*into = nil
		return d.eachItem(key, n, func(text string, line int) error {
			text = strings.TrimSpace(text)
			if strings.Contains(text, "\n") || n.Kind == yaml.ScalarNode && strings.ContainsAny(text, " ,") {
				return d.fail(line, key, "this could be one path or several",
					`write a list, with "- " before each path`)
			}
			*into = append(*into, text)
			return nil
		})
	}
}

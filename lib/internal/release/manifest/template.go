package manifest

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"text/template"
	"text/template/parse"
)

// A template has no loops, so these and the budget of its functions bound its time and memory.
const (
	maxActions  = 2000
	maxOperands = 20000
)

const (
	stringLiteral = `(?:"(?:[^"\\\n]|\\.)*"|` + "`[^`]*`)"
	escapeFix     = "to pass braces on to a command, put them in a string: {{`{{.Names}}`}}"
)

var (
	// ourAction matches an action that is a string literal or calls env, must_env or json_escape. It
	// is a regexp, not a parse, so that a template with a typo is still recognised as one.
	ourAction = regexp.MustCompile(`\{\{-?\s*` + stringLiteral + `\s*-?\}\}` +
		`|\{\{(?:(?:[\w\s$.,=()|+-]|:=|` + stringLiteral + `)*?[\s(|=])?(?:env|must_env|json_escape)[\s)|}"'\\` + "`]")
	templateError = regexp.MustCompile(
		`(?s)^template: manifest:(\d+)(?::\d+)?: (?:executing "manifest" at <.*?>: )?(.*)`)
)

// expand runs the manifest as a template, if it is one.
func (d *document) expand(lookupEnv func(string) (string, bool)) error {
	return d.expandEdited(lookupEnv, func(*parse.ListNode) {})
}

// expandEdited is expand, but lets edit change the template after it is checked and before it runs.
func (d *document) expandEdited(lookupEnv func(string) (string, bool), edit func(*parse.ListNode)) error {
	d.templated = ourAction.MatchString(d.written)
	if !d.templated {
		return nil
	}
	if strings.Count(d.written, "{{") > maxActions {
		return invalid("", fmt.Sprintf("more than the limit of %d template actions", maxActions),
			"move long scripts into the archive")
	}
	funcs := &functions{doc: d, lookupEnv: lookupEnv, budget: 4 * MaxSize}
	t, err := template.New("manifest").Funcs(funcs.table()).Parse(d.written)
	if err != nil {
		line, fault := splitTemplateError(err)
		return invalidAt(line, keyAt(d.written, line), "template: "+fault,
			`an action looks like {{ env "NAME" "default" }}; `+escapeFix)
	}
	out := &expansion{starts: map[*byte]int{}, line: 1}
	check := &templateCheck{written: d.written, starts: out.starts}
	if err := check.node(t.Root, false); err != nil {
		return err
	}
	if len(t.Templates()) > 1 {
		return invalid("", "template: define is not supported", "use a YAML anchor to repeat a value")
	}
	edit(t.Root)
	if err := t.Execute(out, nil); err != nil {
		return d.executionError(err)
	}
	d.text, d.origin = out.text.String(), out.origin
	return nil
}

func (d *document) executionError(err error) error {
	line, fault := splitTemplateError(err)
	key := keyAt(d.written, line)
	if unset, ok := errors.AsType[unsetError](err); ok {
		return invalidAt(line, key, unset.Error(),
			`set it where the manifest is read, or give a default: {{ env "NAME" "default" }}`)
	}
	if errors.Is(err, errTooLarge) {
		return tooLarge("once its templates are expanded")
	}
	return invalidAt(line, key, "template: "+fault, "the functions env, must_env and json_escape take quoted strings")
}

func splitTemplateError(err error) (line int, fault string) {
	parts := templateError.FindStringSubmatch(err.Error())
	if parts == nil {
		return 0, err.Error()
	}
	line, _ = strconv.Atoi(parts[1])
	return line, parts[2]
}

// templateCheck refuses loops, and references to data, which a manifest's template never has. It also
// records the line on which each piece of plain text starts.
type templateCheck struct {
	written  string
	starts   map[*byte]int
	operands int
}

func (c *templateCheck) node(n parse.Node, hasDot bool) error {
	c.operands++
	if c.operands > maxOperands {
		return invalid("", fmt.Sprintf("more than the limit of %d template operands", maxOperands),
			"move long scripts into the archive")
	}
	switch n := n.(type) {
	case *parse.TextNode:
		if len(n.Text) > 0 {
			c.starts[&n.Text[0]] = c.line(n)
		}
	case *parse.ListNode:
		if n != nil {
			return c.all(n.Nodes, hasDot)
		}
	case *parse.ActionNode:
		return c.node(n.Pipe, hasDot)
	case *parse.PipeNode:
		for _, command := range n.Cmds {
			if err := c.all(command.Args, hasDot); err != nil {
				return err
			}
		}
	case *parse.IfNode:
		return c.all([]parse.Node{n.Pipe, n.List, n.ElseList}, hasDot)
	case *parse.WithNode:
		if err := c.node(n.List, true); err != nil {
			return err
		}
		return c.all([]parse.Node{n.Pipe, n.ElseList}, hasDot)
	case *parse.RangeNode, *parse.TemplateNode:
		return c.refuse(n, "range, template and block are not supported", escapeFix)
	case *parse.FieldNode, *parse.ChainNode:
		return c.noValue(n)
	case *parse.DotNode:
		if !hasDot {
			return c.noValue(n)
		}
	case *parse.VariableNode:
		if len(n.Ident) > 1 || n.Ident[0] == "$" {
			return c.noValue(n)
		}
	}
	return nil
}

func (c *templateCheck) all(nodes []parse.Node, hasDot bool) error {
	for _, n := range nodes {
		if err := c.node(n, hasDot); err != nil {
			return err
		}
	}
	return nil
}

func (c *templateCheck) line(n parse.Node) int {
	return 1 + strings.Count(c.written[:n.Position()], "\n")
}

func (c *templateCheck) noValue(n parse.Node) error {
	action := fmt.Sprintf("{{%.80s}}", n)
	return c.refuse(n, action+" has no value", strings.Replace(escapeFix, "{{.Names}}", action, 1))
}

func (c *templateCheck) refuse(n parse.Node, fault, fix string) error {
	return invalidAt(c.line(n), keyAt(c.written, c.line(n)), "template: "+fault, fix)
}

// expansion collects a template's output, and for each line of it the line it came from.
type expansion struct {
	text    strings.Builder
	origin  []int
	starts  map[*byte]int // text/template writes plain text from the parse tree's own slices
	line    int
	midLine bool
}

func (e *expansion) Write(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	if e.text.Len()+len(p) > MaxSize {
		return 0, errTooLarge
	}
	line, plain := e.starts[&p[0]]
	if plain {
		e.line = line
	}
	for _, c := range p {
		if !e.midLine {
			e.origin = append(e.origin, e.line)
		}
		e.midLine = c != '\n'
		if plain && !e.midLine {
			e.line++
		}
	}
	return e.text.Write(p)
}

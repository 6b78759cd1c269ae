package manifest

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"text/template"
)

var errTooLarge = errors.New("too large")

// unsetError names the variable that must_env did not find.
type unsetError string

func (e unsetError) Error() string { return "must_env: " + string(e) + " is not set" }

// functions are what a template can call. Those that build strings, the built-in ones included, first
// subtract their size from a budget. Otherwise a template could exhaust memory by doubling a variable
// again and again.
type functions struct {
	doc       *document
	lookupEnv func(string) (string, bool)
	budget    int
}

func (f *functions) table() template.FuncMap {
	return template.FuncMap{
		"env":         f.env,
		"must_env":    f.mustEnv,
		"json_escape": f.jsonEscape,
		"printf":      f.printf,
		"print":       f.metered(fmt.Sprint),
		"println":     f.metered(fmt.Sprintln),
		"html":        f.metered(template.HTMLEscaper),
		"js":          f.metered(template.JSEscaper),
		"urlquery":    f.metered(template.URLQueryEscaper),
	}
}

// env returns the value of the first variable that is not empty, or else its last argument.
func (f *functions) env(first string, more ...string) string {
	names := append([]string{first}, more...)
	for _, name := range names {
		if value, _ := f.lookupEnv(name); value != "" {
			return value
		}
	}
	if len(more) == 0 {
		f.doc.warn(0, "env",
			f.doc.shown(first)+" has no value and no default, so its name is used; must_env would fail instead")
	}
	return names[len(more)]
}

func (f *functions) mustEnv(name string) (string, error) {
	value, ok := f.lookupEnv(name)
	if !ok {
		return "", unsetError(f.doc.shown(name))
	}
	return value, nil
}

func (f *functions) jsonEscape(text string) (string, error) {
	if err := f.spend(len(text)); err != nil {
		return "", err
	}
	quoted, err := json.Marshal(text)
	if err != nil {
		return "", err
	}
	return string(quoted[1 : len(quoted)-1]), nil
}

var (
	verbFlags = regexp.MustCompile(`%[-+# .*\[\]\d]*`)
	width     = regexp.MustCompile(`\d+|\*`)
)

func (f *functions) printf(format string, args ...any) (string, error) {
	size := sizeOf(args)
	if err := f.spend(len(format) + size); err != nil {
		return "", err
	}
	for _, verb := range verbFlags.FindAllString(format, -1) {
		cost := 0
		if strings.Contains(verb, "[") { // an index can use an argument again
			cost = size
		}
		for _, digits := range width.FindAllString(verb, -1) {
			n, err := strconv.Atoi(digits)
			if err != nil || n > MaxSize {
				n = MaxSize // more than fmt pads to
			}
			cost += n
		}
		if err := f.spend(cost); err != nil {
			return "", err
		}
	}
	return fmt.Sprintf(format, args...), nil
}

func (f *functions) metered(build func(...any) string) func(...any) (string, error) {
	return func(args ...any) (string, error) {
		if err := f.spend(sizeOf(args)); err != nil {
			return "", err
		}
		return build(args...), nil
	}
}

func (f *functions) spend(bytes int) error {
	f.budget -= bytes
	if f.budget < 0 {
		return errTooLarge
	}
	return nil
}

func sizeOf(args []any) (size int) {
	for _, arg := range args {
		text, _ := arg.(string)
		size += len(text) + 32 // room for a number
	}
	return size
}

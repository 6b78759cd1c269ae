package manifest

import (
	"strings"
	"testing"
)

func TestCompare(t *testing.T) {
	const (
		pre  = "commands:\n  pre:\n    - a\n"
		ifOn = `{{ if env "ON" "" }}` + "\n"
	)
	for name, c := range map[string]struct{ before, after, want string }{
		"JSON, BOM and CRLF": {pre, "\ufeff{\"commands\":\r\n{\"pre\": \"a\"}}", ""},
		"an anchor": {
			"x-a: &a [a]\ncommands: {pre: *a}", "x-a: &a [b]\ncommands: {pre: *a}",
			"- commands.pre: a; + commands.pre: b",
		},
		"a repeated hook": {pre, pre + "    - a", "+ commands.pre: a"},
		"a hook's user": {
			pre, "commands: {pre: [{run: a, user: app}]}", "- commands.pre: a; + commands.pre: {run: a, user: app}",
		},
		"escaped braces": {pre, pre + "    - ps {{`{{.Names}}`}}", "+ commands.pre: ps {{`{{.Names}}`}}"},
		"anchored variables": {
			pre, pre + "own: &e {TOKEN: secret}\nenv: *e", "+ env.TOKEN: (value not shown)",
		},
		"a header": {
			pre + "health: {url: 'http://a', headers: {A: b}}", pre + "health: {url: 'http://a', headers: {A: c}}",
			"~ health.headers.A: (value not shown)",
		},
		"an empty rollout": {pre + "app: a", pre + "app: a\nrollout:", "+ rollout: {}"},
		"a hook under a condition": {
			pre + ifOn + "    - b\n{{ end }}", pre + ifOn + "    - c\n{{ end }}",
			"- commands.pre: b; + commands.pre: c",
		},
		"a variable under a condition": {
			pre + "env:\n" + ifOn + "  A: b\n{{ end }}", pre + "env:\n" + ifOn + "  A: c\n{{ end }}",
			"- env.A: (value not shown); + env.A: (value not shown)",
		},
	} {
		var got []string
		for _, change := range Compare([]byte(c.before), []byte(c.after)) {
			got = append(got, change.String())
		}
		if strings.Join(got, "; ") != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

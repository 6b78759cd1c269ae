package manifest

import (
	"strings"
	"testing"
)

func TestPreviewLeavesVariablesToTheHosts(t *testing.T) {
	t.Setenv("APP", "of-the-build-host")
	head := "src: s3://b/k\nchecksum: " + strings.Repeat("a", 64) + "\n"
	for _, c := range []struct {
		name, text, app string
		canary          int
		warning, fault  string
	}{
		{name: "literal", text: "dest: /a\napp: web\nrollout:\n  canary: 2\n", app: "web", canary: 2},
		{name: "values", app: "web", canary: 2, text: `dest: {{ must_env "D" }}/a
keep: {{ env "K" }}
excludes: {{ env "E" }}
sync_strategy: "{{ env "S" }}"
shared: [log/]
health:
  url: {{ env "U" }}
app: web
rollout: {canary: 2}
`},
		{name: "app", text: "dest: /a\napp: {{ env \"APP\" \"web\" }}\n", warning: "app: depends on a variable"},
		{
			name: "app by alias", text: "dest: /a\nx-a: &a {{ env \"APP\" }}\napp: *a\n",
			warning: "app: depends on a variable",
		},
		{
			name: "app by assignment", text: "{{ $a := env \"APP\" }}\ndest: /a\napp: {{ $a }}\n",
			warning: "app: depends on a variable",
		},
		{
			name: "rollout", text: "dest: /a\napp: web\nrollout:\n  bake: 1m\n  canary: {{ env \"C\" }}\n", app: "web",
			warning: "rollout: depends on a variable",
		},
		{
			name: "rollout in a branch",
			text: "dest: /a\napp: web\n{{ if env \"R\" \"\" }}\nrollout:\n  canary: 1\n{{ end }}\n", app: "web",
			warning: "rollout: depends on a variable",
		},
		{
			name: "dest in branches",
			text: "{{ if env \"R\" \"\" -}}\ndest: /a\n{{ else -}}\ndest: /b\n{{ end -}}\napp: web\n", app: "web",
		},
		{
			name: "command in a branch",
			text: "dest: /a\napp: web\ncommands:\n  pre:\n  {{- if env \"R\" \"\" }}\n  - a\n  {{- end }}\n",
			app:  "web",
		},
		{name: "typo beside a variable", text: "dest: {{ env \"D\" }}\ncomands: {}\n", fault: "did you mean commands"},
		{
			name: "bad value beside a variable", text: "dest: a\napp: {{ env \"A\" }}\n",
			fault: "dest: is not an absolute path",
		},
		{name: "bad template", text: "dest: {{ env \"D\" }\n", fault: "template:"},
	} {
		t.Run(c.name, func(t *testing.T) {
			m, warnings, err := Preview([]byte(head + c.text))
			if c.fault != "" || err != nil {
				if c.fault == "" || err == nil || !strings.Contains(err.Error(), c.fault) {
					t.Fatalf("got error %v, want %q", err, c.fault)
				}
				return
			}
			canary := 0
			if m.Rollout != nil {
				canary = m.Rollout.Canary
			}
			all := strings.Join(warnings, "\n")
			if m.App != c.app || canary != c.canary || !strings.Contains(all, c.warning) ||
				c.warning == "" && all != "" {
				t.Errorf("got app %q, canary %d, warnings %q", m.App, canary, warnings)
			}
		})
	}
}

func TestFillChangesOnlySrcAndChecksum(t *testing.T) {
	spell := strings.NewReplacer("SRC", "s3://b/k.tar.gz", "SUM", strings.Repeat("a", 64)).Replace
	for given, want := range map[string]string{
		"# note\ndest: /a": "# note\ndest: /a\nsrc: SRC\nchecksum: SUM\n",
		"src:   'a # b' # why\nchecksum: # later\ndest: /a\n":   "src:   SRC # why\nchecksum: SUM # later\ndest: /a\n",
		"src: >-\n  old\nchecksum:\ndest: /a\nenv:\n  src: x\n": "src: SRC\nchecksum: SUM\ndest: /a\nenv:\n  src: x\n",
		"src: {{ env \"A\" \"#\" }}\ndest: {{ env \"D\" }}\n":   "src: SRC\ndest: {{ env \"D\" }}\nchecksum: SUM\n",
		"---\ndest: /a\n...\n":                                  "---\nchecksum: SUM\nsrc: SRC\ndest: /a\n...\n",

		`{"env": {"src": "x"}, "src": "a,b", "dest": "/a"}`: `{"checksum": "SUM", ` +
			`"env": {"src": "x"}, "src": "SRC", "dest": "/a"}`,
		"{\n \"dest\": \"/a\",\n \"src\": 1,\n \"checksum\": 2\n}": "{\n \"dest\": \"/a\",\n" +
			" \"src\": \"SRC\",\n \"checksum\": \"SUM\"\n}",
	} {
		if got, _, err := Fill([]byte(given), spell("SRC"), spell("SUM")); err != nil || string(got) != spell(want) {
			t.Errorf("%q: got %q, %v", given, got, err)
		}
	}
}

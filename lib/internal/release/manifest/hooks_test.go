package manifest

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/stretcher/stretcher/lib/internal/command/hint"
	"github.com/stretcher/stretcher/lib/job"
)

func TestEveryCommandCanBeAMap(t *testing.T) {
	want := job.Hook{Run: "a, b", HookOptions: job.HookOptions{
		Name: "n", Dir: ".", User: "1000:1000", Timeout: job.Duration(5 * time.Minute),
	}}
	const anchors = head + "rollback: auto\nx-a: &as {dir: ., user: '1000:1000'}\n" +
		"x-b: &hook {<<: *as, run: 'a, b', name: n, timeout: 5m}\nx-c: &list [*hook]\n"
	for _, list := range job.HookLists() {
		for _, value := range []string{
			"*hook", "[*hook]", "[*list]", "[{<<: *hook}]",
			"\n    - run: a, b\n      name: n\n      dir: .\n      user: 1000:1000\n      timeout: 300",
		} {
			m, warnings := mustParse(t, fmt.Sprintf("%scommands:\n  %s: %s", anchors, list, value))
			if got := m.Commands.Hooks(list); !reflect.DeepEqual(got, []job.Hook{want}) || warnings != nil {
				t.Errorf("%s: %s: got %+v, warnings %q", list, value, got, warnings)
			}
		}
	}
	if m, _ := mustParse(t, anchors+"health: {command: *hook}"); m.Health.Hook() != want {
		t.Errorf("got %+v", m.Health.Hook())
	}
}

func TestFaultsInHooksAndHealth(t *testing.T) {
	const health = head + "health:\n  url: http://localhost/\n"
	for text, want := range map[string]string{
		pre + "    - {run: a, only_if: b}":              "line 4: commands.pre.only_if: unknown key",
		pre + "    - {run: a, x-note: b}":               "line 4: commands.pre.x-note: unknown key",
		pre + "    - {run: a, other: &b c}":             "line 4: commands.pre.other: unknown key",
		pre + "    - {run: a, User: b}":                 "did you mean user?",
		pre + "    - command: a":                        "line 4: commands.pre.command: unknown key",
		pre + "    - {run: echo a, b c}":                "line 4: commands.pre: a hook has an unknown key without",
		pre + "    - { a; b; }":                         "line 4: commands.pre: expected text",
		pre + "    - {user: a}":                         "line 4: commands.pre: a hook has no run",
		pre + "    - {run: [a, b]}":                     "line 4: commands.pre.run: expected text",
		pre + "    - {run: a, user: }":                  "line 4: commands.pre.user: is empty",
		pre + `    - {run: a, dir: "{{ env "X" "" }}"}`: "line 4: commands.pre.dir: is empty",
		pre + "    - {run: a, user: ':g'}":              "line 4: commands.pre.user: is neither",
		pre + "    - {run: a, user: 'u:'}":              "line 4: commands.pre.user: is neither",
		pre + "    - {run: a, dir: $HOME}":              "line 4: commands.pre.dir: is not expanded",
		pre + "    - {run: a, dir: .}":                  "line 2: commands.pre: a hook's dir is relative",
		pre + `    - {run: a, name: "b\nc"}`:            "line 4: commands.pre.name: has a line break",
		pre + "    - {run: a, timeout: soon}":           "line 4: commands.pre.timeout: is not a duration",
		pre + "health: {command: {run: a, dir: .}}":     "line 4: health.command: a hook's dir is relative",
		pre + "health: {command: {run: a, env: b}}":     "line 4: health.command.env: unknown key",
		health + "  headers: ['Host: a']":               "line 6: health.headers: expected keys",
		health + "  headers: {a b: c}":                  "line 6: health.headers: the name of a header",
		health + `  headers: {a: "b\nc"}`:               "line 6: health.headers: a header has a line break",
		health + "  headers: {host: 'http://a/'}":       "line 6: health.headers: Host is not a name",
		health + "  header: {a: b}":                     "did you mean health.headers?",
		health + "  insecure: maybe":                    "line 6: health.insecure: is neither true nor false",
		head + "health: {url: 'unix://run/app.sock'}":   "line 4: health.url: does not give a socket's absolute",
		head + "health: {url: 'unix:///'}":              "line 4: health.url: does not give a socket's absolute",
	} {
		_, _, err := Parse([]byte(text), lookup)
		if err == nil || !strings.Contains(err.Error(), want) || hint.Of(err) == "" {
			t.Errorf("%q:\n got %v (hint %q)\nwant %s", text, err, hint.Of(err), want)
		}
	}
}

func TestWarningsAboutHooksAndHealth(t *testing.T) {
	for text, want := range map[string]string{
		"env: {PATH: '/opt/bin:$PATH'}":                      "line 4: env.PATH: a $NAME in this value is not expanded",
		"commands: {env: {A: '${HOME}/a'}}":                  "line 4: commands.env.A: a $NAME",
		"health: {url: 'http://a', headers: {A: $hush}}":     "line 4: health.headers.A: a $NAME",
		"health: {command: a, headers: {A: b}}":              "line 4: health.headers: has no effect",
		"health: {command: a, insecure: true}":               "line 4: health.insecure: has no effect",
		"health: {command: a, interval: 1m}":                 "line 4: health.interval: is longer than the timeout",
		`env: {A: '5$ or $5', B: '{{ "pa$" }}{{ "hush" }}'}`: "",
	} {
		_, warnings := mustParse(t, head+text)
		said := strings.Join(warnings, "\n")
		if !strings.HasPrefix(said, want) || len(warnings) != min(len(want), 1) || strings.Contains(said, "hush") {
			t.Errorf("%q: got %q, want %q", text, warnings, want)
		}
	}
}

func TestSocketURLsHaveOneForm(t *testing.T) {
	const up = "unix:///run/app.sock:/up"
	for written, want := range map[string]string{
		"unix:///run/app.sock:/up":                   up,
		"UNIX:/run//app.sock:up":                     up,
		"unix:///run/app.sock/up":                    up,
		"http://unix:/run/app.sock:/up":              up,
		"http+unix://%2Frun%2Fapp.sock/up":           up,
		"unix:/run/app.sock|http://localhost/up":     up,
		"unix:///run/app.sock":                       "unix:///run/app.sock:/",
		"unix:///run/app?at=1:2":                     "unix:///run/app:/?at=1:2",
		"unix:///run/app.socket/a/b.sock/c?at=1:2":   "unix:///run/app.socket:/a/b.sock/c?at=1:2",
		"unix:///run/app.sock/http:/v1/health:check": "unix:///run/app.sock/http:/v1/health:check",
		"http://unix:8080/up":                        "http://unix:8080/up",
	} {
		m, _ := mustParse(t, head+"health: {url: '"+written+"'}")
		if m.Health.URL != want || Validate(m) != nil || m.Health.URL != want {
			t.Errorf("%s: got %s, want %s", written, m.Health.URL, want)
		}
	}
}

func TestHeadersKeepTheirText(t *testing.T) {
	m, _ := mustParse(t, head+"health: {url: 'http://a', insecure: yes, headers: {x-id: 007, X-ID: 010, x-on: true}}")
	if want := (job.Headers{"X-Id": "010", "X-On": "true"}); !reflect.DeepEqual(*m.Health.Headers, want) ||
		!m.Health.Insecure {
		t.Errorf("got %+v with %v", m.Health, m.Health.Headers)
	}
}

func TestFillLeavesHookMapsToTheHosts(t *testing.T) {
	const text = `dest: /srv/app
commands:
  pre:
    - {run: '{{ must_env "APP" }}', dir: .}
    - run: b
      user: {{ must_env "APP" }}
    - name: c
      {{ if env "APP" "" }}
      run: c
      {{ end }}
health:
  command: {run: d, user: '{{ must_env "APP" }}'}
`
	filled, warnings, err := Fill([]byte(text), "s3://b/k", sum)
	if err != nil || warnings != nil || !strings.HasPrefix(string(filled), text) {
		t.Fatalf("got %s, %q, %v", filled, warnings, err)
	}
	m, _ := mustParse(t, string(filled))
	if hooks := m.Commands.Hooks(job.PreHooks); len(hooks) != 3 || hooks[1].User != "app" {
		t.Errorf("got %+v", hooks)
	}
	if _, _, err := Fill([]byte(text+"commands: {post: {run: a, usr: b}}"), "s3://b/k", sum); err == nil {
		t.Error("an unknown key was accepted")
	}
}

package manifest_test

import (
	"strings"
	"testing"

	"github.com/stretcher/stretcher/lib/internal/release/manifest"
	"github.com/stretcher/stretcher/lib/job"
)

func parseWithApp(text string) (*job.Manifest, error) {
	text = "app: web\ncommands: {pre: [x]}\n" + text
	m, _, err := manifest.Parse([]byte(text), func(string) (string, bool) { return "", true })
	return m, err
}

func TestWavesAndAManualBake(t *testing.T) {
	for text, want := range map[string]job.Rollout{
		"canary: 3":                      {Canary: 3},
		"canary: 25%":                    {Canary: 1, Waves: "25%"},
		"canary: [3]":                    {Canary: 1, Waves: "3"},
		"canary: [1, '25 %', 40, 75%]":   {Canary: 1, Waves: "1,25%,40,75%"},
		"canary: 1, bake: Manual":        {Canary: 1, Manual: true},
		"canary: [1, 2], canary: 5":      {Canary: 5},
		"x-w: &w [1, 100%], canary: *w ": {Canary: 1, Waves: "1,100%"},
	} {
		m, err := parseWithApp("rollout: {" + text + "}")
		if err != nil {
			t.Fatalf("%s: %v", text, err)
		}
		if r := m.Rollout; r.Canary != want.Canary || r.Waves != want.Waves || r.Manual != want.Manual {
			t.Errorf("%s: got %+v", text, r)
		}
	}
}

func TestSteeringKeysRefuseNonsense(t *testing.T) {
	for text, want := range map[string]string{
		"rollout: {canary: []}":                                 "empty list",
		"rollout: {canary: [0]}":                                "neither a number",
		"rollout: {canary: 101%}":                               "neither a number",
		"rollout: {canary: [1, ~]}":                             "neither a number",
		"rollout: {canary: [50%, 3, 25%]}":                      "cumulative",
		"rollout: {canary: [2, 2]}":                             "cumulative",
		"rollout: {canary: [100%, 2]}":                          "follows 100%",
		"rollout: {canary: 1, bake: manul}":                     "not a duration",
		"commands: {once: true}":                                "did you mean once",
		"commands: {report_lines: -1}":                          "whole number",
		"commands: {rollback: [{run: x, once: true}]}":          "only in commands.pre",
		"health: {command: {run: x, irreversible: true}}":       "only in commands.pre",
		`commands: {pre: [{run: x, once: '{{must_env "A"}}'}]}`: "is empty",
	} {
		if _, err := parseWithApp(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func TestAPreviewLeavesTemplatedSteeringKeysToTheHosts(t *testing.T) {
	const text = `app: '{{ must_env "APP" }}'
commands: {pre: [{run: x, irreversible: true, once: '{{ must_env "ONCE" }}'}]}
rollout: {canary: ['{{ must_env "FIRST" }}', 50%], bake: manual}`
	if _, _, err := manifest.Preview([]byte(text)); err != nil {
		t.Fatal(err)
	}
}

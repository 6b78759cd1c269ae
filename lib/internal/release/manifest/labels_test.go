package manifest

import (
	"maps"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/stretcher/stretcher/lib/job"
)

func TestALabelStaysTextInEveryKindOfManifest(t *testing.T) {
	manifests := []string{
		"dest: /srv/web\n",
		"dest: /srv/web\r\ncommands:\r\n  post: |\r\n    docker ps --format '{{.Names}}'\r\n",
		"  dest: '{{ env \"DEST\" \"/srv/web\" }}'\n",
		"---\ndest: /srv/web\n...\n",
		`{"dest": "/srv/web", "commands": {"post": ["true"]}}`,
		"x-stretcher-labels:\n  a: b\n\n  # note\n  c: |\n    d: e\ndest: /srv/web\n",
		"dest: /srv/web\n{{ if env \"A\" \"\" }}\nkeep: 3\n{{ end }}\nx-stretcher-labels:\n  a: b\n",
	}
	pieces := rapid.OneOf(rapid.String(), rapid.SampledFrom([]string{
		`{{ must_env "HOME" }}`, "{{", "}}", `"`, "'", `\`, "\n", "\r\n", " # ",
		"\nsrc: x", ", ", "\u2028", "\ufeff", "~",
	}))
	value := rapid.Map(rapid.SliceOfN(pieces, 0, 6), func(parts []string) string {
		return strings.ReplaceAll(strings.Join(parts, ""), "\x00", "")
	})
	sum := strings.Repeat("0", 64)
	rapid.Check(t, func(t *rapid.T) {
		labels := job.Labels{"src": value.Draw(t, "first"), "a.b/c-d": value.Draw(t, "second")}
		text, _, err := Fill([]byte(rapid.SampledFrom(manifests).Draw(t, "manifest")), "s3://b/old.tar", sum)
		for _, set := range []job.Labels{{"replaced": "}, #"}, labels} {
			if err == nil {
				text, err = SetLabels(text, set)
			}
		}
		if err == nil {
			text, _, err = Fill(text, "s3://b/new.tar", sum)
		}
		if err != nil {
			t.Fatal(err)
		}
		m, warnings, err := Parse(text, func(string) (string, bool) { return "", false })
		if err != nil || len(warnings) > 0 || !maps.Equal(m.Labels, labels) || m.Src != "s3://b/new.tar" {
			t.Fatalf("got %+v, %q, %v from\n%s", m, warnings, err, text)
		}
	})
}

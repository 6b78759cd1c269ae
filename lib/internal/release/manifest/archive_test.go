package manifest

import (
	"strings"
	"testing"
)

func TestAnArchiveVariesOnlyIfATemplateChoosesIt(t *testing.T) {
	const rest = "src: s3://b/a.tgz\ndest: /srv/{{ env \"APP\" }}\n"
	other := strings.Repeat("0", len(sum))
	choice := `{{ if env "APP" }}` + sum + "{{ else }}" + other + "{{ end }}"
	for text, want := range map[string]string{
		head:                                           "",
		rest + "checksum: " + sum:                      "",
		rest + "checksum: " + choice:                   sum[:12],
		rest + "checksum:\n  " + choice:                sum[:12],
		rest + "checksum: " + strings.ToUpper(sum):     "",
		"commands: {post: ['echo {{ env \"APP\" }}']}": "",
		rest + "{{ if env \"APP\" }}\nchecksum: " + sum + "\n{{ else }}\nchecksum: " + other + "\n{{ end }}": sum[:12],
	} {
		m, _ := mustParse(t, text)
		if got := VaryingArchive([]byte(text), m); got != want {
			t.Errorf("got %q, want %q for:\n%s", got, want, text)
		}
	}
}

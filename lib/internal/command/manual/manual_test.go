package manual

import (
	"strings"
	"testing"

	"github.com/alecthomas/kong"
)

func TestFlagsAreEscapedAndHiddenOnesAreLeftOut(t *testing.T) {
	var flags struct {
		Format string `enum:"gzip,zstd" default:"gzip" help:".It's [a]: choice"`
		Secret bool   `hidden:""`
	}
	c := Command{Model: kong.Must(&flags, kong.Name("st-test")).Model}
	for _, output := range []struct{ text, want string }{
		{c.Man(), "\n" + `\&.It\(aqs [a]: choice`},
		{c.Bash(), `--format) mapfile -t COMPREPLY < <(compgen -W 'gzip zstd'`},
		{c.Zsh(), `'--format=[.It'\''s \[a\]\: choice]:format:(gzip zstd)'`},
	} {
		if !strings.Contains(output.text, output.want) || strings.Contains(output.text, "secret") {
			t.Errorf("want %s, and no hidden flag, in:\n%s", output.want, output.text)
		}
	}
}

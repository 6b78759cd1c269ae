package steer

import (
	"slices"
	"testing"

	"github.com/alecthomas/kong"
)

func TestVerbsMatchTheCommandLine(t *testing.T) {
	model := kong.Must(new(Options)).Model
	var names []string
	for _, v := range (Options{}).Verbs() {
		names = append(names, v.Name)
		for _, name := range slices.Concat(v.Needs, v.Takes) {
			if !slices.ContainsFunc(model.Flags, func(f *kong.Flag) bool { return f.Name == name }) {
				t.Errorf("%s lists --%s, which is no flag", v.Name, name)
			}
		}
		if takesHost := (Options{Verb: v.Name}).takesHost(); takesHost != (v.Operands == "<app> <host>") {
			t.Errorf("%s has the operands %s, but takesHost is %t", v.Name, v.Operands, takesHost)
		}
	}
	if accepted := model.Positional[0].EnumSlice(); !slices.Equal(names, accepted) {
		t.Errorf("the man page has the verbs %v, but st-fleet accepts %v", names, accepted)
	}
}

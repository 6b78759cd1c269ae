package exclude

import (
	"strings"
	"testing"
	"time"
)

// judge asks about a path, which is a directory if it ends in a slash.
func judge(f *Filter, path string) bool { return f.Excluded(strings.CutSuffix(path, "/")) }

func TestPatterns(t *testing.T) {
	for _, c := range []struct{ rules, excluded, kept string }{
		{"name", "name a/name a/name/", "names xname name/a"},
		{"/name", "name name/", "a/name"},
		{"a/b", "a/b x/a/b", "xa/b b a/x/b"},
		{"log/", "log/ a/log/", "log a/log"},
		{"*.pid", ".pid a.pid x/a.pid", "a.pids a.pid/b"},
		{"a*b", "ab axxb", "a/b"},
		{"?", "a", "ab é"},
		{"??", "é", "a"},
		{"[!a]|[^b]x", "b ax", "a bx"},
		{"[[:digit:]a-c]", "7 b", "d :"},
		{"[]]", "]", "a"},
		{"a/**/b", "a/x/b a/x/y/b z/a/x/b", "a/b"},
		{"**/x", "x a/b/x", "ax"},
		{"dir/***", "dir/ dir/a a/dir/b/c", "dir dirs/"},
		{"+ keep.log|*.log", "a.log", "keep.log"},
		{"*.log|+ keep.log", "a.log keep.log", "a"},
		{"a|!|- b", "b", "a"},
		{`a\b`, `a\b`, "ab"},
		{`\**`, "* *a", "a"},
		{"\xff*", "\xffa", "\xfea"},
	} {
		f, warnings, err := New(nil, strings.Split(c.rules, "|"))
		if err != nil || len(warnings) > 0 {
			t.Fatalf("%q: %v %q", c.rules, err, warnings)
		}
		for want, paths := range map[bool]string{true: c.excluded, false: c.kept} {
			for path := range strings.FieldsSeq(paths) {
				if judge(f, path) != want {
					t.Errorf("%q on %q: want excluded=%v", c.rules, path, want)
				}
			}
		}
	}
}

func TestFileComesFirstInAnyEncoding(t *testing.T) {
	const text = "+ keep\r\n#a\r;b\n\nc"
	utf16 := "\xff\xfe" + strings.Join(strings.Split(text, ""), "\x00") + "\x00"
	for _, file := range []string{text, "\ufeff" + text, utf16} {
		f, _, err := New([]byte(file), []string{"k*", "#d"})
		if err != nil {
			t.Fatal(err)
		}
		for path, want := range map[string]bool{
			"keep": false, "kept": true, "#a": false, ";b": false, "c": true, "#d": true,
		} {
			if judge(f, path) != want {
				t.Errorf("file %q, path %q: want excluded=%v", file, path, want)
			}
		}
	}
}

func TestDoubtfulPatternsWarn(t *testing.T) {
	for _, pattern := range []string{"./x", "a//b", "a/../b", "/", "[a", "[[:nope:]]", `*\`, "!keep", "x "} {
		if _, warnings, err := New(nil, []string{pattern}); err != nil || len(warnings) != 1 {
			t.Errorf("%q: warnings %q, error %v", pattern, warnings, err)
		}
	}
}

func TestBadRulesFail(t *testing.T) {
	for _, file := range []string{"- \n", "a\x00b", strings.Repeat("a", maxPattern+1)} {
		if _, _, err := New([]byte(file), nil); err == nil {
			t.Errorf("%.20q was accepted", file)
		}
	}
}

func TestNilAndTheTopAreNeverExcluded(t *testing.T) {
	everything, _, _ := New(nil, []string{"*"})
	if (*Filter)(nil).Excluded("a", false) || everything.Excluded(".", true) {
		t.Error("excluded")
	}
}

func TestManyStarsStayQuick(t *testing.T) {
	f, _, _ := New(nil, []string{strings.Repeat("*a", 60) + "[b]", strings.Repeat("**a*a", 60) + "[b]"})
	start := time.Now()
	if f.Excluded(strings.Repeat(strings.Repeat("a", 200)+"/", 19)+"a", false) || time.Since(start) > 5*time.Second {
		t.Errorf("wrong or slow: %v", time.Since(start))
	}
}

func BenchmarkExcluded(b *testing.B) {
	f, _, _ := New(nil, []string{"*.pid", "*.socket", "/log/", "tmp/cache/**"})
	b.ReportAllocs()
	for b.Loop() {
		f.Excluded("vendor/bundle/ruby/gems/rack/lib/rack/utils.rb", false)
	}
}

// byDefinition is the plain, exponential meaning of a glob.
func byDefinition(steps []step, text string) bool {
	if len(steps) == 0 {
		return text == ""
	}
	s := steps[0]
	if s.kind != star && s.kind != doubleStar {
		return text != "" && s.accepts(text[0]) && byDefinition(steps[1:], text[1:])
	}
	return byDefinition(steps[1:], text) ||
		text != "" && (s.kind == doubleStar || text[0] != '/') && byDefinition(steps, text[1:])
}

func FuzzExcluded(f *testing.F) {
	for _, pattern := range []string{
		"*.pid", "/a/**/b*c", "+ a/***", `[!a-c\]][[:alpha:]]?`, "**a*/*b", "!\n#a\r- b/",
	} {
		f.Add(pattern, "a/xa/b/bc", true)
	}
	f.Fuzz(func(t *testing.T, rules, path string, isDir bool) {
		filter, _, err := New([]byte(rules), nil)
		if err != nil {
			return
		}
		if filter.Excluded(path, isDir) && len(filter.rules) == 0 {
			t.Fatal("excluded without a rule")
		}
		for _, r := range filter.rules {
			if len(r.glob.steps) <= 12 && len(path) <= 20 &&
				r.glob.matches([]byte(path)) != byDefinition(r.glob.steps, path) {
				t.Fatalf("rules %q disagree with their definition on %q", rules, path)
			}
		}
	})
}

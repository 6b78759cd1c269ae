package manifest

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/stretcher/stretcher/lib/internal/command/hint"
	"github.com/stretcher/stretcher/lib/job"
)

const (
	sum   = "9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08"
	head  = "src: s3://b/a//x y.tgz\nchecksum: " + sum + "\ndest: /srv/app\n"
	clean = head + "excludes:\n  - '*.pid'\ncommands:\n  post:\n    - echo é😀\n"
)

func lookup(name string) (string, bool) {
	value, ok := map[string]string{
		"APP": "app", "EMPTY": "", "QUOTED": "a\"b\n", "LINES": "a\n    - b\n    - c",
		"SECRET": "hunter2", "STARRED": "*hunter2", "KEYED": "x\nhunter2: y",
	}[name]
	return value, ok
}

func mustParse(t *testing.T, text string) (*job.Manifest, []string) {
	t.Helper()
	m, warnings, err := Parse([]byte(text), lookup)
	if err != nil {
		t.Fatalf("%q: %v", text, err)
	}
	return m, warnings
}

func asUTF16(text string, bigEndian bool) string {
	var out []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		if bigEndian {
			unit = unit>>8 | unit<<8
		}
		out = append(out, byte(unit), byte(unit>>8))
	}
	return string(out)
}

func TestSpellingsGiveTheSameManifest(t *testing.T) {
	want := &job.Manifest{
		Src: "s3://b/a//x y.tgz", Checksum: sum, Dest: "/srv/app", DestMode: new(job.Mode(0o755)),
		Excludes: []string{"*.pid"}, SyncStrategy: job.Rsync, Commands: job.Commands{Post: []string{"echo é😀"}},
	}
	with := func(old, new string) string { return strings.Replace(clean, old, new, 1) }
	for name, text := range map[string]string{
		"clean":          clean,
		"BOM":            "\ufeff" + clean,
		"CRLF":           strings.ReplaceAll(clean, "\n", "\r\n"),
		"CR":             strings.ReplaceAll(clean, "\n", "\r"),
		"UTF-16LE":       asUTF16("\ufeff"+clean, false),
		"UTF-16BE":       asUTF16("\ufeff"+clean, true),
		"UTF-16, no BOM": asUTF16(clean, false),
		"markers":        "---\n# note\n" + clean + "---\n",
		"single string":  with("\n    - echo", " echo"),
		"single pattern": with("\n  - '*", " '*"),
		"spaces": strings.NewReplacer("/srv/app", `" /srv//app/ "`, sum, `" `+sum+` "`, "echo é😀",
			`" echo é😀 "`, "*.pid", " *.pid ").Replace(clean),
		"upper case": strings.NewReplacer("s3:", "S3:", sum, strings.ToUpper(sum)).Replace(clean) +
			"sync_strategy: RSYNC\n",
		"labelled sum": with(sum, "SHA256:"+sum),
		"sha256sum":    with(sum, sum+" *app 1.tgz"),
		"BSD sum":      with(sum, "SHA256 (app.tgz) = "+sum),
		"OpenSSL sum":  with(sum, "SHA2-256(app.tgz)= "+sum),
		"null items":   clean + "    -\n    - ~\n  pre:\nenv:\ndest_mode:\n",
		"Ruby's tag":   with("'*.pid'", "! '*.pid'"),
		"anchors": "a: &a {dest: /srv/app}\nx-b: &b [echo é😀]\nc: &c {dest: /no}\n<<: *c\n<<: [*a, *c]\n" +
			strings.NewReplacer("dest: /srv/app\n", "", "echo é😀", "*b").Replace(clean),
		"template":         with("/srv/app", `/srv/{{ env "NONE" "EMPTY" "APP" "no" }}{{ must_env "EMPTY" }}`),
		"template default": with("/srv/app", `/{{env "NONE" "srv"}}/{{ with env "APP" }}{{ . }}{{ end }}`),
		"JSON": "{\n\t\"src\":\"s3:\\/\\/b/a//x y.tgz\",\n\t\"checksum\":\t\"" + sum +
			`","dest":"/srv/app","dest_mode":493,` +
			`"excludes":["*.pid"],"commands":{"pre":null,"post":["echo \u00e9\ud83d\ude00"]}}`,
	} {
		if got, warnings, err := Parse([]byte(text), lookup); err != nil || len(warnings) > 0 ||
			!reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, warnings %q, error %v", name, got, warnings, err)
		}
	}
}

func TestModes(t *testing.T) {
	for text, want := range map[string]job.Mode{
		"755": 0o755, "0755": 0o755, `"0755"`: 0o755, `"755"`: 0o755, "02775": 0o2775, "2775": 0o2775, "0o750": 0o750,
		"448": 0o700, "511": 0o777, "500": 0o764, `"500"`: 0o500, "0500": 0o500, "447": 0o447, "512": 0o512,
	} {
		if m, _ := mustParse(t, head+"dest_mode: "+text); *m.DestMode != want {
			t.Errorf("%s: got %o, want %o", text, *m.DestMode, want)
		}
	}
}

func TestCommandsKeepTheirText(t *testing.T) {
	for text, want := range map[string]string{
		"true":                                   "true",
		"010":                                    "010",
		"'! grep x'":                             "! grep x",
		"docker ps --format '{{.Names}}'":        "docker ps --format '{{.Names}}'",
		`x '{{index .Labels "env"}} {{.A.env}}'`: `x '{{index .Labels "env"}} {{.A.env}}'`,
		"awk '{{print}; }' | env sort":           "awk '{{print}; }' | env sort",
		"x '{{`{{.Names}}`}}'":                   "x '{{.Names}}'",
		`x {{ "{{" }}`:                           "x {{",
		`x {{- must_env "APP" | printf "%4s" }}`: "x app",
		`"x {{ env "QUOTED" | json_escape }}"`:   "x a\"b\n",
	} {
		if m, _ := mustParse(t, "commands:\n  pre:\n    - "+text); !reflect.DeepEqual(m.Commands.Pre, []string{want}) {
			t.Errorf("%s: got %q, want %q", text, m.Commands.Pre, want)
		}
	}
	digits := strings.Repeat("01", 16)
	if m, _ := mustParse(t, strings.Replace(head, sum, digits, 1)); m.Checksum != digits {
		t.Errorf("an all-digit checksum became %q", m.Checksum)
	}
}

func TestRepeatedKeysWinAndBlocksMerge(t *testing.T) {
	m, warnings := mustParse(t,
		"commands: {pre: a, post: b, env: {A: 1, B: 1}}\ncommands: {pre: c, env: {B: 2}, timeout: 90}\n"+
			"env: {B: 3, C: 3}")
	want := job.Commands{
		Pre: []string{"c"}, Post: []string{"b"}, Env: map[string]string{"A": "1", "B": "2", "C": "3"},
		Timeout: job.Duration(90 * time.Second),
	}
	if !reflect.DeepEqual(m.Commands, want) || len(warnings) != 1 ||
		!strings.HasPrefix(warnings[0], "line 2: commands: is repeated") {
		t.Errorf("got %+v, warnings %q", m.Commands, warnings)
	}
}

func TestWarnings(t *testing.T) {
	for text, want := range map[string]string{
		"commands: {pre: a\u00a0b}":      "line 4: commands.pre: a command has a no-break space",
		"owner: me":                      "line 4: owner: unknown key",
		"excludes: [./log]":              `line 4: excludes: pattern "./log" matches nothing`,
		"dest_mode: 500":                 "line 4: dest_mode: a bare 500 is decimal",
		"sync_strategy: mv\nexcludes: a": "line 5: excludes: has no effect",
		"<<: {dest: /b}":                 "line 4: dest: comes in through a later <<",
		`x-a: {{ env "NONE" }}`:          "NONE has no value and no default",
	} {
		if _, warnings := mustParse(t, head+text); len(warnings) != 1 || !strings.Contains(warnings[0], want) {
			t.Errorf("%q: got %q, want %q", text, warnings, want)
		}
	}
}

const pre = "commands:\n  pre:\n    - ok\n"

var refusals = map[string]string{
	"":                                      "the manifest is empty",
	"# only\n---\n":                         "the manifest is empty",
	"{}":                                    "nothing to do",
	`{"message": "Forbidden"}`:              "nothing to do",
	"commands: {pre: [''], success: a}":     "nothing to do",
	"```yaml\n" + head:                      "line 1: a Markdown code fence",
	"// note\n{\n\"src\": 1}":               "line 1: this is not a YAML comment",
	"src:s3://b/k\ndest: /a":                "line 1: no space follows the colon",
	"src:\u00a0s3://b/k\ndest: /a":          "line 1: a no-break space",
	"Not Found":                             "line 1: expected keys",
	"<!DOCTYPE html>":                       "HTML",
	"\x1f\x8b\x08\x00":                      "an archive",
	pre + "# caf\xe9":                       "line 4: is not UTF-8",
	pre + "dest: /a":                        "line 4: dest: is given, but src is not",
	pre + "checksum: " + sum:                "line 4: checksum: is given, but src is not",
	pre + "src:":                            "line 4: src: is empty",
	pre + "---\n" + pre:                     "line 5: a second YAML document",
	"src: s3://b/k":                         "checksum: is required",
	"src: s3://b/k\nchecksum: " + sum:       "dest: is required",
	head + "src: /tmp/a.tgz":                "line 4: src: is a path",
	head + "src: ftp://h/a":                 "line 4: src: is not an s3",
	head + "src: s3://bucket":               "line 4: src: names no file",
	head + "dest: app":                      "line 4: dest: is not an absolute path",
	head + "dest: /srv/..//":                "line 4: dest: is the root directory",
	head + "checksum: abc":                  "line 4: checksum: has 3 hex digits",
	head + "checksum: md5:" + sum:           "line 4: checksum: is labelled md5",
	head + "dest_mode: 0789":                "line 4: dest_mode: is not a mode",
	head + "dest_mode: 17777":               "line 4: dest_mode: is not a mode",
	head + "sync_strategy: cp":              "line 4: sync_strategy: is not a known",
	head + "exclude_from: a/../../b":        "line 4: exclude_from: is not a file inside",
	head + "exclude: [a]":                   "line 4: exclude: unknown key; did you mean excludes?",
	head + "destMode: 755":                  "did you mean dest_mode?",
	head + "Commands: {}":                   "did you mean commands?",
	head + "post: [a]":                      "did you mean commands.post?",
	pre + "  psot: [a]":                     "line 4: commands.psot: unknown key; did you mean commands.post?",
	head + "excludes:\n  - a\n  - *.pid\n":  "line 6: excludes: a value that starts with *",
	head + "excludes: [a, *pid]":            "line 4: excludes: a value that starts with *",
	head + "excludes: a, b":                 "line 4: excludes: this could be one pattern or several",
	head + "excludes:\n  - !\n":             "line 5: excludes: a leading !",
	pre + "    - echo a: b":                 `line 4: commands.pre: expected text, but a value with ": "`,
	pre + "  post: echo a: b":               `line 4: commands.post: a value with ": "`,
	pre + "    - ! grep x":                  "line 4: commands.pre: a leading !",
	pre + "    - &a ! grep x":               "line 4: commands.pre: a leading !",
	pre + "    - !grep x":                   "line 4: commands.pre: a leading !",
	pre + "    - [ -f x ]":                  "line 4: commands.pre: expected text, but found a list",
	pre + "    - [ -f x ] && y\n    - z":    "line 4: commands.pre: not valid YAML",
	pre + "\t- b\n    - c":                  "line 4: commands.pre: a tab",
	pre + "    - 'a\n    - b\n":             "line 4: commands.pre: a quote is never closed",
	pre + `    - "grep \d"`:                 "line 4: commands.pre: a backslash",
	pre + `    - "a\0"`:                     "NUL",
	pre + "  post:\n    a\n    b":           "line 5: commands.post: these lines would be joined",
	pre + "  timeout: soon":                 "line 4: commands.timeout: is not a duration",
	pre + "env: [A=b]":                      "line 4: env: expected keys",
	pre + `    - {{ must_env "NONE" }}`:     "line 4: commands.pre: must_env: NONE is not set",
	pre + `    - {{ env "APP" }`:            "line 4: commands.pre: template:",
	pre + `    - {{ env "APP" }} {{.Name}}`: "line 4: commands.pre: template: {{.Name}} has no value",
	pre + `    - {{ env "APP" }} {{.}}`:     "{{.}} has no value",

	pre + "    - {{ env \"LINES\" }}\ndest: /a":                    "line 5: dest:",
	pre + "{{ if env \"NONE\" \"\" }}\n\n\n{{ end -}}\n\ndest: /a": "line 9: dest:",
}

func TestRefusalsGiveLineKeyAndFix(t *testing.T) {
	for text, want := range refusals {
		if m, _, err := Parse([]byte(text), lookup); m != nil || err == nil || !strings.Contains(err.Error(), want) ||
			hint.Of(err) == "" {
			t.Errorf("%q:\n got %v (hint %q)\nwant %s", text, err, hint.Of(err), want)
		}
	}
}

func TestMessagesHideWhatTemplatesInsert(t *testing.T) {
	for _, line := range []string{
		"src: $", "checksum: $", "dest: $", "dest_mode: $", "sync_strategy: $", "excludes: [./$]", "$: a",
		"commands: {timeout: $}",
		"commands: $", "dest: !$ a", `dest: {{ env "STARRED" }}`, `x-a: {{ env "KEYED" }}`,
		`dest: {{ must_env (env "SECRET") }}`,
		`dest: {{ env (env "SECRET") }}`, `dest: {{ index "a" (env "SECRET") }}`, `dest: {{ call (env "SECRET") }}`,
		`dest: {{ eq 1 (env "SECRET") }}`, `dest: {{ slice (env "SECRET") 99 }}`,
	} {
		_, warnings, err := Parse([]byte(head+strings.ReplaceAll(line, "$", `{{ env "SECRET" }}`)), lookup)
		if said := fmt.Sprint(warnings, err, hint.Of(err)); strings.Contains(said, "hunter2") ||
			err == nil && warnings == nil {
			t.Errorf("%s: %s", line, said)
		}
	}
}

func TestNothingRunsAway(t *testing.T) {
	const start = pre + `# {{ $a := env "APP" }}`
	laughs := "x-0: &a0 {}\n"
	for i := range 40 {
		laughs += fmt.Sprintf("x-%d: &a%[1]d {<<: [*a%d, *a%[2]d]}\n", i+1, i)
	}
	for name, c := range map[string]struct{ text, want string }{
		"size":       {pre + strings.Repeat("#", MaxSize), "limit of 1 MiB"},
		"output":     {start + `{{ $a = printf "%600000s" "" }}{{ $a }}{{ $a }}`, "limit of 1 MiB"},
		"doubling":   {start + strings.Repeat("{{ $a = print $a $a }}", 60), "limit of 1 MiB"},
		"escaping":   {start + `{{ "\\"` + strings.Repeat(" | js | json_escape", 60) + " }}", "limit of 1 MiB"},
		"padding":    {start + `{{ printf "` + strings.Repeat("%999999[1]d", 50000) + `" 1 }}`, "limit of 1 MiB"},
		"loop":       {start + "{{ range 9999999999 }}{{ end }}", "not supported"},
		"recursion":  {start + `{{ define "a" }}{{ template "a" }}{{ end }}{{ template "a" }}`, "not supported"},
		"nesting":    {start + strings.Repeat("{{if 1}}", 100000), "template actions"},
		"operands":   {start + "{{ eq" + strings.Repeat(" $a", 100000) + " }}", "template operands"},
		"aliases":    {laughs + "<<: *a40", "limit of 1 MiB"},
		"merge loop": {"&a {<<: *a}", "contains itself"},
		"list loop":  {"excludes: &a [*a]", "contains itself"},
		"brackets":   {strings.Repeat("[", MaxSize), "max depth"},
	} {
		begun := time.Now()
		if _, _, err := Parse([]byte(c.text), lookup); err == nil || !strings.Contains(err.Error(), c.want) ||
			time.Since(begun) > 20*time.Second {
			t.Errorf("%s: %.200v after %v", name, err, time.Since(begun))
		}
	}
}

func TestValidateChecksAnEditedManifest(t *testing.T) {
	m := &job.Manifest{Src: "FILE:/a.tgz", Checksum: "sha256:" + sum, Dest: "/srv/a/", ExcludeFrom: "/./x"}
	want := &job.Manifest{
		Src: "file:///a.tgz", Checksum: sum, Dest: "/srv/a", ExcludeFrom: "x", DestMode: new(job.Mode(0o755)),
		SyncStrategy: job.Rsync,
	}
	if err := Validate(m); err != nil || !reflect.DeepEqual(m, want) {
		t.Errorf("got %+v, error %v", m, err)
	}
	m.Dest = "/"
	for _, bad := range []*job.Manifest{
		nil, {}, m, {Commands: job.Commands{Pre: []string{"a"}, Env: map[string]string{"A=": ""}}},
	} {
		if Validate(bad) == nil {
			t.Errorf("accepted %+v", bad)
		}
	}
}

func TestReleaseIsTheStartOfTheSHA256(t *testing.T) {
	if got := Release([]byte("test")); got != sum[:12] {
		t.Errorf("got %s", got)
	}
}

// FuzzParse checks that what one stage accepts reaches the next one unchanged.
func FuzzParse(f *testing.F) {
	f.Add([]byte(clean))
	f.Add([]byte(asUTF16("\ufeff"+clean, true)))
	f.Add([]byte(head + "exclude_from: ./a\ndest_mode: 493\nx: &x {A: {{ env \"APP\" | printf \"%q\" }}}\n" +
		"env: {<<: *x}"))
	for text := range refusals {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		m, _, err := Parse(data, lookup)
		if err != nil {
			return
		}
		var next job.Manifest
		encoded, err := json.Marshal(m)
		if err == nil {
			err = json.Unmarshal(encoded, &next)
		}
		if err == nil {
			err = Validate(&next)
		}
		if err != nil || !reflect.DeepEqual(m, &next) {
			t.Fatalf("%+v became %+v, error %v", m, next, err)
		}
	})
}

package job

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"
)

// Programs compare these with ==.
var (
	_ = map[Health]bool{}
	_ = map[Hook]bool{}
)

func TestHooksAreWrittenAsTheyWereRead(t *testing.T) {
	for _, manifest := range []string{
		`{"commands":{"pre":["a > b && c"],"post":["d"],"success":["e"],"failure":["f"],"rollback":["g"],` +
			`"env":{"A":"<"},"timeout":"1s"},"health":{"command":"h &","interval":"1s","timeout":"2s","stable":"3s"}}`,
		`{"commands":{"pre":["a",{"run":"a > b","name":"n","dir":".","user":"u:g","timeout":"5m0s"},"a > b"],` +
			`"rollback":[{"run":"c","user":"u"}]},"health":{"command":{"run":"h","dir":"bin"}}}`,
		`{"health":{"url":"http://localhost/?a&b","headers":{"Host":"app"},"insecure":true}}`,
	} {
		input := `{"version":1,"status":"pending","manifest":` + manifest + `}`
		var rec Record
		if err := json.Unmarshal([]byte(input), &rec); err != nil {
			t.Fatal(err)
		}
		if got, err := rec.MarshalJSON(); err != nil || string(got) != input {
			t.Errorf("got %s, %v\nwant %s", got, err, input)
		}
	}
}

// A field that is missing from commandsJSON or healthJSON would be dropped from every record.
func TestEveryTaggedFieldIsInTheJSONForm(t *testing.T) {
	for public, form := range map[reflect.Type]reflect.Type{
		reflect.TypeFor[Commands](): reflect.TypeFor[commandsJSON](),
		reflect.TypeFor[Health]():   reflect.TypeFor[healthJSON](),
	} {
		for field := range public.Fields() {
			if _, ok := form.FieldByName(field.Name); !ok && field.IsExported() && field.Tag.Get("json") != "-" {
				t.Errorf("%s lacks %s", form, field.Name)
			}
		}
	}
}

func TestAHookObjectIsReadStrictly(t *testing.T) {
	for input, want := range map[string]string{
		`{"commands":{"pre":[{"run":"a","only_if":"b"}]}}`: `unknown field "only_if"`,
		`{"health":{"command":{"run":"a","usr":"b"}}}`:     `unknown field "usr"`,
		`{"commands":{"post":[{"user":"a"}]}}`:             "no run",
		`{"commands":{"post":[["a"]]}}`:                    "cannot unmarshal array",
	} {
		if err := json.Unmarshal([]byte(input), new(Manifest)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", input, err, want)
		}
	}
}

func TestOptionsStayWithACommandWhenTheStringsAreEdited(t *testing.T) {
	app := HookOptions{User: "app"}
	var original Commands
	original.SetHooks(PreHooks, []Hook{{Run: "stop"}, {"migrate", app}})
	for name, want := range map[string][]Hook{
		"added":     {{Run: "notify"}, {Run: "stop"}, {"migrate", app}},
		"removed":   {{"migrate", app}},
		"moved":     {{"migrate", app}, {Run: "stop"}},
		"rewritten": {{Run: "time stop"}, {"time migrate", app}},
		"dropped":   {{Run: "stop"}},
	} {
		edited := original
		edited.Pre = nil
		for _, h := range want {
			edited.Pre = append(edited.Pre, h.Run)
		}
		if got := edited.Hooks(PreHooks); !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %v, want %v", name, got, want)
		}
	}

	other := original
	other.SetHooks(PreHooks, nil)
	if !reflect.DeepEqual(other, Commands{}) || original.Hooks(PreHooks)[1].HookOptions != app {
		t.Errorf("after emptying a copy: %+v, and the original %+v", other, original)
	}
}

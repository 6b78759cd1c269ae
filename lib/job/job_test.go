package job

import (
	"encoding/json"
	"testing"
	"time"
)

func TestUnknownFieldsSurviveAtAnyDepth(t *testing.T) {
	const input = `{"big":12345678901234567890,"event":{"by":"ci","source":"stdin"},` +
		`"manifest":{"commands":{"drain":["a && b"],"pre":["x > y"]},"token":"hush"},"status":"pending","version":1}`
	var rec Record
	if err := json.Unmarshal([]byte(input), &rec); err != nil {
		t.Fatal(err)
	}
	if got, err := rec.MarshalJSON(); err != nil || string(got) != input {
		t.Errorf("got %s, %v\nwant %s", got, err, input)
	}

	rec.Manifest, rec.Status = nil, Deployed
	const want = `{"big":12345678901234567890,"event":{"by":"ci","source":"stdin"},"status":"deployed","version":1}`
	if got, err := rec.MarshalJSON(); err != nil || string(got) != want {
		t.Errorf("without the manifest: got %s, %v\nwant %s", got, err, want)
	}
}

func TestDurationsAreBareSecondsOrHaveAUnit(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"0": 0, "60": time.Minute, "2.5": 2500 * time.Millisecond, "1m30s": 90 * time.Second,
	} {
		var d Duration
		if err := d.UnmarshalText([]byte(text)); err != nil || time.Duration(d) != want {
			t.Errorf("%q: got %v, %v; want %v", text, d, err, want)
		}
	}
	for _, text := range []string{"", "-1", "-1s", "NaN", "inf", "1 s", "1d", "99999999999999999999"} {
		if err := new(Duration).UnmarshalText([]byte(text)); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}

func TestModesAreOctalText(t *testing.T) {
	var m Mode
	if err := m.UnmarshalText([]byte("2775")); err != nil || m != 0o2775 {
		t.Errorf("got %o, %v", m, err)
	}
	if text, _ := Mode(0o755).MarshalText(); string(text) != "0755" {
		t.Errorf("got %s", text)
	}
	for _, text := range []string{"", "0758", "10000", "-1"} {
		if err := m.UnmarshalText([]byte(text)); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}

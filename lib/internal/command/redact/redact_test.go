package redact

import "testing"

func TestURL(t *testing.T) {
	for raw, want := range map[string]string{
		"s3://bucket/a b//c@d":           "s3://bucket/a b//c@d",
		"s3://bucket/key?versionId=3":    "s3://bucket/key?versionId=3",
		"https://h/k?versionId=3&sig=s":  "https://h/k?xxxxx",
		"https://h:8443/a@b":             "https://h:8443/a@b",
		"https://[::1]/a@b":              "https://[::1]/a@b",
		"https://h?mail=a@b":             "https://h?xxxxx",
		"https://user:p@ss@h/k?sig=s":    "https://user:xxxxx@h/k?xxxxx",
		"https://token@h/k":              "https://xxxxx@h/k",
		"https://token:@h/k":             "https://xxxxx@h/k",
		"https://user:raw/slash@h/k":     "https://user:xxxxx@h/k",
		"https://user:raw?mark@h/k":      "https://user:xxxxx@h/k",
		"h/k?next=https://u:p@elsewhere": "h/k?xxxxx",
		"":                               "",
	} {
		if got := URL(raw); got != want || URL(got) != want {
			t.Errorf("%q: got %q, then %q; want %q", raw, got, URL(got), want)
		}
	}
}

func TestTextKeepsThePunctuationAroundURLs(t *testing.T) {
	got := Text(`get "https://u:p@h/a?s=1": moved to https://h/b?s=2: refused (gs://b/c).`)
	if want := `get "https://u:xxxxx@h/a?xxxxx": moved to https://h/b?xxxxx: refused (gs://b/c).`; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

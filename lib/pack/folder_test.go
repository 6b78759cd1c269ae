package pack

import "testing"

func TestNamesGoBeforeTheQuery(t *testing.T) {
	for raw, want := range map[string]struct{ url, local string }{
		"S3://b/web":             {"s3://b/web/a", ""},
		"https://h/web/?sig=1#f": {"https://h/web/a?sig=1", ""},
		"file:///srv/a%20b":      {"file:///srv/a%20b/a", "/srv/a b/"},
		"file://srv/web":         {"file://srv/web/a", ""}, // the store refuses it, so it is not /web
	} {
		f, err := parseFolder(raw)
		name, _ := f.name(want.url)
		if err != nil || f.url("a") != want.url || f.localPath() != want.local || name != "a" {
			t.Errorf("%s: got %+v, path %q, name %q, %v", raw, f, f.localPath(), name, err)
		}
	}
}

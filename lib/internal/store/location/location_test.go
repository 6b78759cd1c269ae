package location

import (
	"strings"
	"testing"
)

func TestCleanChangesOnlyTheScheme(t *testing.T) {
	for raw, want := range map[string]string{
		"S3://b/a//../100% x?versionId=1#f": "s3://b/a//../100% x?versionId=1#f",
		"file:/srv/a":                       "file:///srv/a",
		"HTTPS://u:p@Host?a=/b":             "https://u:p@Host?a=/b",
	} {
		if got, err := Clean(raw); got != want {
			t.Errorf("%s: got %q, %v", raw, got, err)
		}
	}
}

func TestCleanRefusesWhatNamesNoObject(t *testing.T) {
	for raw, want := range map[string]string{
		"/srv/a": "is a path", "ftp://h/a": "is not an s3", "s3:/b/a": "is not an s3", "file:a": "is not an s3",
		"s3://b/a#\n": "control character", "gs:///a": "no host", "s3://b/": "no file",
		// A query or a fragment is no host and no file.
		"https://?a": "no host", "s3://b/?versionId=1": "no file", "s3://b?a=/c": "no file", "file:///#a": "no file",
	} {
		if _, err := Clean(raw); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", raw, err, want)
		}
	}
}

func TestKeysAndSegmentsAreDecodedAlike(t *testing.T) {
	for raw, want := range map[string]string{
		"s3://b/a%20b//c+d?x#y": "a b//c+d", "s3://b/a%20b/100%": "a%20b/100%", "s3://b/%2520": "%20",
	} {
		l := Split(raw)
		if _, key, err := l.BucketAndKey(); key != want || strings.Join(l.Segments(), "/") != want {
			t.Errorf("%s: key %q, segments %q, %v", raw, key, l.Segments(), err)
		}
	}
}

func TestOnlyALocalFileURLHasAPath(t *testing.T) {
	for raw, want := range map[string]string{
		"file:///a%20b": "/a b", "file://LocalHost/a": "/a", "file:/a": "/a", "file://srv/a": "",
		"s3://localhost/a": "",
	} {
		if got, err := Split(raw).FilePath(); got != want || (err == nil) != (want != "") {
			t.Errorf("%s: got %q, %v", raw, got, err)
		}
	}
}

func TestHTTPIgnoresTheFragment(t *testing.T) {
	if u, err := Split("https://h/a?b c#100%").HTTP(); err != nil || u.String() != "https://h/a?b%20c" {
		t.Errorf("got %v, %v", u, err)
	}
}

func TestBesideKeepsTheTokenAndDropsTheVersion(t *testing.T) {
	for archive, want := range map[string]string{
		"s3://b/a.tar.gz?versionId=7":   "s3://b/a.tar.gz.index",
		"https://h/a.tar.gz?token=t#at": "https://h/a.tar.gz.index?token=t",
		"https://h":                     "https://h/.index",
	} {
		if got := Beside(archive, ".index"); got != want {
			t.Errorf("%s: got %s", archive, got)
		}
	}
}

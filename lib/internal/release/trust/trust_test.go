package trust

import "testing"

func TestAllow(t *testing.T) {
	for prefix, c := range map[string]struct{ allowed, refused []string }{
		"https://deploy.example.com/web": {
			allowed: []string{
				"https://deploy.example.com/web/a.yml", "HTTPS://u:p@Deploy.Example.com:443/%77eb/a..b.yml?next=../x",
				"https://deploy.example.com/web",
			},
			refused: []string{
				"http://deploy.example.com/web/a", "https://deploy.example.com:8443/web/a",
				"https://deploy.example.com.evil.test/web/a",
				"https://deploy.example.com@evil.test/web/a", `https://evil.test\@deploy.example.com/web/a`,
				"https://evil.test#@deploy.example.com/web/a", "https://evil.test?@deploy.example.com/web/a",
				"https://deploy.example.com/web-staging/a", "https://deploy.example.com/WEB/a",
				"https://deploy.example.com/web%2Fa",
				"https://deploy.example.com/web/../a", "https://deploy.example.com/web/%2e%2E/a",
				"https://deploy.example.com/web/..%2fa",
				"https://deploy.example.com/web/%252e%252e/a", `https://deploy.example.com/web/..\a`,
				"https://deploy.example.com/web/..;/a",
				"https://deploy.example.com/?/web/a", "https://deploy.example.com",
			},
		},
		"s3://releases, gs://other/a b/": {
			allowed: []string{"s3://releases/a//b 100%.yml?versionId=1", "gs://other/a%20b/c"},
			refused: []string{
				"s3://releases-evil/a", "gs://releases/a", "s3://releases@evil/a", "s3://releases/../evil/a",
				"gs://other//a b/c", "gs://other/a%20b/100%",
			},
		},
		"file:///srv/deploy/": {
			allowed: []string{"file:///srv/deploy/a", "file:/srv/deploy/a", "file://localhost/srv/deploy/a"},
			refused: []string{
				"file:///srv/deploy/../../tmp/a", "file:///srv/deploy/%2e%2e%2fa", "file://srv/deploy/a",
				"file:///srv/deploy2/a",
			},
		},
		"file:///": {allowed: []string{"file:///a"}, refused: []string{"s3://b/a"}},
	} {
		policy, err := New([]string{prefix}, nil)
		if err != nil {
			t.Fatal(err)
		}
		for _, url := range c.allowed {
			if err := policy.CheckURL(url); err != nil {
				t.Errorf("%s refuses %s: %v", prefix, url, err)
			}
		}
		for _, url := range c.refused {
			if policy.CheckURL(url) == nil {
				t.Errorf("%s allows %s", prefix, url)
			}
		}
	}
}

func TestBadPrefixesAreNotIgnored(t *testing.T) {
	for _, prefix := range []string{
		"", ",", "releases", "/srv", "s3://", "https://", "file://srv/", "s3://b/*", "https://h/?a", "https://u:p@h/",
		"s3://b/../",
	} {
		if _, err := New([]string{prefix}, nil); err == nil {
			t.Errorf("accepted %q", prefix)
		}
	}
}

func TestSignatureURL(t *testing.T) {
	for url, want := range map[string]string{
		"https://h?a":                          "https://h/.minisig?a",
		"s3://b/a//d.yml":                      "s3://b/a//d.yml.minisig",
		"s3://b/d.yml?versionId=3":             "s3://b/d.yml.minisig",
		"gs://b/d.yml?generation=3":            "gs://b/d.yml.minisig",
		"https://h/d.yml?a=1&versionId=3&b#at": "https://h/d.yml.minisig?a=1&b",
	} {
		if got := SignatureURL(url); got != want {
			t.Errorf("%s: got %s, want %s", url, got, want)
		}
	}
}

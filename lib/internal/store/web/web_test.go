package web

import (
	"net/url"
	"testing"
)

func TestSameServer(t *testing.T) {
	for pair, want := range map[[2]string]bool{
		{"http://a.test", "https://A.test:443"}: true,
		{"https://a.test", "http://a.test"}:     false,
		{"https://a.test", "https://b.a.test"}:  false,
	} {
		from, _ := url.Parse(pair[0])
		to, _ := url.Parse(pair[1])
		if sameServer(from, to) != want {
			t.Errorf("%v: want %t", pair, want)
		}
	}
}

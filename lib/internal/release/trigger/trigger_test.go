package trigger

import (
	"encoding/base64"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretcher/stretcher/lib/internal/store/location"
	"github.com/stretcher/stretcher/lib/job"
)

const url = "s3://b/a b.yml"

func read(input string) (Trigger, error) {
	input = strings.ReplaceAll(input, "@", base64.StdEncoding.EncodeToString([]byte(url)))
	return Read([]byte(input), func(string) string { return "" })
}

func TestInputsThatNameTheURL(t *testing.T) {
	stdin := job.Event{Source: job.Stdin}
	for input, want := range map[string]job.Event{
		"\ufeff\r\n  " + url + " \r\n\r\n": stdin,
		"S3://b/a b.yml":                   stdin,
		"\xff\xfe" + strings.Join(strings.Split(url+"\r\n", ""), "\x00") + "\x00": stdin,

		`[{"Payload":"@"}]`:        stdin,
		`{"ID":"a","Payload":"@"}`: {Source: job.ConsulEvent, ID: "a"},
		`[{"Key":"d/","Value":null},{"Key":"d/a","Value":"@","ModifyIndex":7}]`: {
			Source: job.ConsulKey, Name: "d/a", ID: "7",
		},
		`[{"ID":"a","LTime":10,"Payload":"@"},{"ID":"b","LTime":9,"Payload":"?"}]`: {
			Source: job.ConsulEvent, ID: "a", LTime: 10,
		},
		`[{"ID":"a","LTime":1,"Payload":""},{"ID":"b","LTime":1,"Payload":"@"}]`: {
			Source: job.ConsulEvent, ID: "b", LTime: 1,
		},
		`[{"ID":"b","LTime":1,"Payload":"@"},{"ID":"a","LTime":1,"Payload":""}]`: {
			Source: job.ConsulEvent, ID: "b", LTime: 1,
		},
	} {
		if got, err := read(input); err != nil || got.URL != url || *got.Event != want {
			t.Errorf("%q: got %+v %+v, error %v", input, got, got.Event, err)
		}
	}
}

func TestAnEmptyNewestEventDoesNotReviveAnOlderOne(t *testing.T) {
	got, err := read(`[{"ID":"a","LTime":2,"Payload":null},{"ID":"b","LTime":1,"Payload":"@"}]`)
	if err != nil || got.Skip == "" || got.URL != "" || got.Older != 1 {
		t.Errorf("got %+v, error %v", got, err)
	}
}

var refusals = map[string]string{
	" \r\n":                             "no input",
	url + "\n" + url:                    "several URLs",
	url + " " + url:                     "several URLs",
	url + "\nthanks":                    "several lines",
	"/srv/deploy.yml":                   "is a path",
	"src: s3://b/k\n":                   "is a manifest",
	`{"src":"s3://b/k"}`:                "is a manifest",
	"{}":                                "neither",
	"[null]":                            "neither",
	`[{"Node":"a","ID":"b"}]`:           "neither",
	`["deploy/a"]`:                      "an item is a JSON string",
	`[{"Payload":"@","LTime":-1}]`:      "LTime is a JSON number",
	`[{"Payload":"@"}`:                  "not valid JSON",
	`[{"Payload":"@"},]`:                "not valid JSON",
	`[}`:                                "not valid JSON",
	`[] []`:                             "more input follows",
	`[{"Payload":"s3://b/k"}]`:          "not base64",
	`[{"Payload":"@"},{"Payload":"@"}]`: "no LTime",
}

func TestRefusals(t *testing.T) {
	for input, want := range refusals {
		if _, err := read(input); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", input, err, want)
		}
	}
	if _, err := read("[" + strings.Repeat("{},", maxItems) + "{}]"); err == nil ||
		!strings.Contains(err.Error(), "limit") {
		t.Errorf("a long list: got %v", err)
	}
}

func FuzzRead(f *testing.F) {
	samples, _ := filepath.Glob("../../../../tests/samples/events/*")
	if len(samples) == 0 {
		f.Fatal("no samples")
	}
	for _, name := range samples {
		data, err := os.ReadFile(name)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(data, "")
	}
	for input := range refusals {
		f.Add([]byte(input), "user")
	}
	f.Fuzz(func(t *testing.T, input []byte, serfEvent string) {
		got, err := Read(input, func(string) string { return serfEvent })
		if err != nil {
			return
		}
		if (got.URL == "") == (got.Skip == "") {
			t.Fatalf("want a URL or a reason to skip: %+v", got)
		}
		if again, err := location.Clean(got.URL); got.URL != "" &&
			(err != nil || again != got.URL || got.Event == nil) {
			t.Fatalf("%+v: %v", got, err)
		}
	})
}

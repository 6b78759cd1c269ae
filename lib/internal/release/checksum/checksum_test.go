package checksum_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/stretcher/stretcher/lib/internal/release/checksum"
)

func TestTheLengthChoosesTheAlgorithm(t *testing.T) {
	for algorithm, digestOfABC := range map[string]string{
		"md5":    "900150983cd24fb0d6963f7d28e17f72",
		"sha1":   "a9993e364706816aba3e25717850c26c9cd0d89d",
		"sha256": "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad",
		"sha512": "ddaf35a193617abacc417349ae20413112e6fa4e89a97ea20a9eeee64b55d39a" +
			"2192992a274fc1a836ba3c23a3feebbd454d4423643ce80e2a9ac94fa54ca49f",
	} {
		sum, err := checksum.Parse(strings.ToUpper(digestOfABC))
		if err != nil || string(sum) != digestOfABC || sum.Algorithm() != algorithm {
			t.Fatalf("%s: got %q (%s), %v", algorithm, sum, sum.Algorithm(), err)
		}
		h := sum.NewHash()
		h.Write([]byte("abc"))
		if err := sum.Check(h); err != nil {
			t.Errorf("%s: %v", algorithm, err)
		}
	}
}

func TestOtherDataIsAMismatchWithBothDigests(t *testing.T) {
	want := checksum.Mismatch{Want: "900150983cd24fb0d6963f7d28e17f72", Got: "d41d8cd98f00b204e9800998ecf8427e"}
	err := want.Want.Check(want.Want.NewHash())
	if got, _ := errors.AsType[checksum.Mismatch](err); got != want {
		t.Errorf("got %v, want %v", err, want)
	}
}

func TestTextThatIsNoDigestIsRefused(t *testing.T) {
	for text, want := range map[string]string{
		"":                             "0 hex digits",
		strings.Repeat("a", 63):        "63 hex digits",
		"ag" + strings.Repeat("a", 62): "not hexadecimal",
	} {
		if _, err := checksum.Parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

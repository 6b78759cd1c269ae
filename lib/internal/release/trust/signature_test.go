package trust

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"aead.dev/minisign"
	"golang.org/x/text/encoding/unicode"
)

// oneFile answers every URL with the same bytes.
type oneFile []byte

func (f oneFile) ReadAll(context.Context, string, int64) ([]byte, error) { return f, nil }

func TestKeysAndSignaturesThatPowerShellHasSaved(t *testing.T) {
	save := func(file []byte) []byte {
		windows := strings.ReplaceAll(string(file), "\n", "\r\n")
		saved, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes([]byte(windows))
		if err != nil {
			t.Fatal(err)
		}
		return saved
	}
	public, private, err := minisign.GenerateKey(nil)
	if err != nil {
		t.Fatal(err)
	}
	key, _ := public.MarshalText()
	path := filepath.Join(t.TempDir(), "key.pub")
	if err := os.WriteFile(path, save(key), 0o600); err != nil {
		t.Fatal(err)
	}
	policy, err := New(nil, []string{path})
	if err != nil {
		t.Fatal(err)
	}
	signature := oneFile(save(minisign.Sign(private, []byte("signed"))))
	if err := policy.CheckSignature(t.Context(), signature, "s3://b/d.yml", []byte("signed")); err != nil {
		t.Error(err)
	}
	if policy.CheckSignature(t.Context(), signature, "s3://b/d.yml", []byte("changed")) == nil {
		t.Error("accepted a changed manifest")
	}
}

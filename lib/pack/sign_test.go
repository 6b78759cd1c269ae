package pack

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"aead.dev/minisign"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
)

func TestASecretKeyIsReadAsWindowsSavesIt(t *testing.T) {
	_, want, err := minisign.GenerateKey(nil)
	if err != nil {
		t.Fatal(err)
	}
	plain, err := want.MarshalText()
	if err != nil {
		t.Fatal(err)
	}
	for name, saved := range map[string]encoding.Encoding{
		"UTF-8": unicode.UTF8, "BOM": unicode.UTF8BOM, "UTF-16": unicode.UTF16(unicode.LittleEndian, unicode.UseBOM),
	} {
		data, err := saved.NewEncoder().String(strings.ReplaceAll(string(plain)+"\n", "\n", "\r\n"))
		path := filepath.Join(t.TempDir(), "key")
		if err != nil || os.WriteFile(path, []byte(data), 0o600) != nil {
			t.Fatal("cannot write the key:", err)
		}
		k := &packer{options: Options{SecretKey: path}}
		if got, err := k.loadKey(); err != nil || !want.Equal(*got) {
			t.Errorf("%s: the key was not read: %v", name, err)
		}
	}
}

package pack

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"

	"aead.dev/minisign"

	"github.com/stretcher/stretcher/lib/internal/command/hint"
)

// passwordVariable has no flag, since any user can read a command line.
const passwordVariable = "STRETCHER_SECRET_KEY_PASSWORD"

// loadKey returns the key of --secret-key, or nil without that flag.
func (k *packer) loadKey() (*minisign.PrivateKey, error) {
	const fix = "give the file that minisign -G wrote beside the .pub file"
	name := k.options.SecretKey
	if name == "" {
		return nil, nil
	}
	text, err := os.ReadFile(name)
	if err != nil { // the name is not repeated: it may be the key itself
		return nil, hint.With(fmt.Errorf("read the file of --secret-key: %w", errors.Unwrap(err)), fix)
	}
	text = bytes.TrimSpace(bytes.TrimPrefix(text, []byte("\ufeff")))
	var key minisign.PrivateKey
	if !minisign.IsEncrypted(text) {
		if key.UnmarshalText(text) != nil {
			return nil, hint.With(fmt.Errorf("%s does not hold a minisign secret key", name), fix)
		}
		return &key, nil
	}
	password, given := k.process.LookupEnv(passwordVariable)
	if !given {
		return nil, hint.With(fmt.Errorf("the key in %s needs a password", name), "put it in %s", passwordVariable)
	}
	key, err = minisign.DecryptKey(password, text)
	if err != nil {
		return nil, hint.With(fmt.Errorf("the password does not open the key in %s", name), "check %s",
			passwordVariable)
	}
	return &key, nil
}

// sign leaves out minisign's usual timestamp, so that signing a manifest again gives the same bytes.
func sign(key minisign.PrivateKey, text []byte, name string) []byte {
	hashed := minisign.NewReader(bytes.NewReader(text))
	_, _ = io.Copy(io.Discard, hashed) // reading memory cannot fail
	return hashed.SignWithComments(key, "file:"+name+"\thashed", "signature from st-pack")
}

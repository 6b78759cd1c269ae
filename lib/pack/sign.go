package pack

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"

	"aead.dev/minisign"

	"github.com/stretcher/stretcher/lib/internal/command/hint"
	"github.com/stretcher/stretcher/lib/internal/command/text"
	"github.com/stretcher/stretcher/lib/internal/release/trust"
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
	data, err := os.ReadFile(name)
	if err != nil { // the name is not repeated: it may be the key itself
		return nil, hint.With(fmt.Errorf("read the file of --secret-key: %w", errors.Unwrap(err)), fix)
	}
	decoded, _ := text.Decode(data) // what is not text is no key, and is refused below
	data = bytes.TrimSpace([]byte(decoded))
	var key minisign.PrivateKey
	if !minisign.IsEncrypted(data) {
		if key.UnmarshalText(data) != nil {
			return nil, hint.With(fmt.Errorf("%s does not hold a minisign secret key", name), fix)
		}
		return &key, nil
	}
	password, given := k.process.LookupEnv(passwordVariable)
	if !given {
		return nil, hint.With(fmt.Errorf("the key in %s needs a password", name), "put it in %s", passwordVariable)
	}
	key, err = minisign.DecryptKey(password, data)
	if err != nil {
		return nil, hint.With(fmt.Errorf("the password does not open the key in %s", name), "check %s",
			passwordVariable)
	}
	return &key, nil
}

// sign leaves out minisign's usual timestamp, so that signing a manifest again gives the same bytes.
func sign(key minisign.PrivateKey, manifest []byte, name string) []byte {
	hashed := minisign.NewReader(bytes.NewReader(manifest))
	_, _ = io.Copy(io.Discard, hashed) // reading memory cannot fail
	return hashed.SignWithComments(key, trust.Comment(name), "signature from st-pack")
}

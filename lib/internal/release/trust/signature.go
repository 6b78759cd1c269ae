package trust

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"aead.dev/minisign"

	"github.com/stretcher/stretcher/lib/internal/command/hint"
	"github.com/stretcher/stretcher/lib/internal/command/text"
	"github.com/stretcher/stretcher/lib/internal/store/location"
)

// maxFile is room for a signature or a key with the longest comments that minisign writes.
const maxFile = 16 << 10

// secretKeyLength is the length of a minisign secret key in base64.
const secretKeyLength = 212

// Reader loads a small object.
type Reader interface {
	ReadAll(ctx context.Context, url string, limit int64) ([]byte, error)
}

// CheckSignature refuses the bytes of the manifest at url, unless one of the
// policy's keys signed them. Without keys it does nothing.
func (p *Policy) CheckSignature(ctx context.Context, from Reader, url string, data []byte) error {
	_, err := p.Verify(ctx, from, url, data)
	return err
}

// Signature is a manifest's signature that has been verified.
type Signature struct {
	KeyID uint64
	File  []byte
}

// Verify is CheckSignature, but also returns the signature. That is nil without keys.
func (p *Policy) Verify(ctx context.Context, from Reader, url string, data []byte) (*Signature, error) {
	if len(p.keys) == 0 {
		return nil, nil
	}
	const fix = "sign it with minisign -Sm MANIFEST, and publish MANIFEST.minisig beside it"
	file, err := readSignature(ctx, from, url)
	if err != nil {
		err = fmt.Errorf("no signature: %w", err)
		if hint.Of(err) == "" && ctx.Err() == nil {
			err = hint.With(err, fix)
		}
		return nil, err
	}
	var signature minisign.Signature
	if signature.UnmarshalText(file) != nil {
		return nil, hint.With(errors.New("its .minisig file is not a minisign signature"), fix)
	}
	known := false
	for _, key := range p.keys {
		if minisign.Verify(key, data, file) {
			return &Signature{signature.KeyID, append(file, '\n')}, nil
		}
		known = known || key.ID() == signature.KeyID
	}
	if !known {
		return nil, hint.With(fmt.Errorf("signed by key %016X, which was not given with --public-key", signature.KeyID),
			"sign it with a key that this host knows, or add that key")
	}
	return nil, hint.With(errors.New("the signature does not match"),
		"the manifest or its signature changed after signing; publish both again")
}

// readSignature returns a manifest's signature file as UTF-8.
func readSignature(ctx context.Context, from Reader, manifestURL string) ([]byte, error) {
	data, err := from.ReadAll(ctx, SignatureURL(manifestURL), maxFile)
	if err != nil {
		return nil, err
	}
	decoded, err := text.Decode(data)
	return []byte(strings.TrimSpace(decoded)), err
}

// SignatureSuffix is added to a manifest's name to name its signature.
const SignatureSuffix = ".minisig"

// Comment is the trusted comment of the signature that st-pack gives the manifest with this name.
func Comment(name string) string { return "file:" + name + "\thashed" }

// SignatureURL returns where the signature of a manifest is kept.
func SignatureURL(manifestURL string) string { return location.Beside(manifestURL, SignatureSuffix) }

// loadKeys reads a list of keys and key files. Text that is a key is never taken for a file's name.
func loadKeys(list string) ([]minisign.PublicKey, error) {
	const fix = "give the .pub file that minisign -G wrote, or its last line"
	if key, ok := parseKey(list); ok {
		return []minisign.PublicKey{key}, nil
	}
	var keys []minisign.PublicKey
	for item := range strings.SplitSeq(list, ",") {
		key, ok := parseKey(item)
		if !ok {
			name := strings.TrimSpace(item)
			content, err := readKeyFile(name)
			if err != nil {
				if len(name) >= secretKeyLength { // it may be a secret key, given by mistake
					name = "…"
				}
				const format = "%q is neither a minisign public key nor a file that can be read: %w"
				return nil, hint.With(fmt.Errorf(format, name, errors.Unwrap(err)), fix)
			}
			key, ok = parseKey(content)
			if !ok {
				return nil, hint.With(fmt.Errorf("%s does not hold one minisign public key", name), fix)
			}
		}
		keys = append(keys, key)
	}
	return keys, nil
}

func parseKey(content string) (key minisign.PublicKey, ok bool) {
	line, _ := text.Decode([]byte(content)) // what cannot be decoded is no key
	line = strings.TrimSpace(line)
	if strings.HasPrefix(line, "untrusted comment:") {
		_, line, _ = strings.Cut(line, "\n")
	}
	// The library would read the first line and ignore a second key.
	ok = len(strings.Fields(line)) == 1 && key.UnmarshalText([]byte(strings.TrimSpace(line))) == nil
	return key, ok
}

func readKeyFile(name string) (string, error) {
	file, err := os.Open(name)
	if err != nil {
		return "", err
	}
	defer func() { _ = file.Close() }()
	content, err := io.ReadAll(io.LimitReader(file, maxFile))
	return string(content), err
}

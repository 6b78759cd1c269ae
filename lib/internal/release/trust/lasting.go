package trust

import (
	"context"
	"strings"

	"aead.dev/minisign"

	"github.com/stretcher/stretcher/lib/internal/release/manifest"
)

// LastingURL exchanges latest.yml, which may have moved on, for the name that st-pack gave
// a release beside it. That name has the signing key's ID in it if the release is signed.
func LastingURL(ctx context.Context, reader Reader, release, url string) string {
	folder, ok := strings.CutSuffix(url, "/"+manifest.LatestName)
	if !ok {
		return url
	}
	own := folder + "/" + manifest.Name(release)
	var signature minisign.Signature
	text, err := readSignature(ctx, reader, url)
	if err == nil && signature.UnmarshalText(text) == nil {
		own = folder + "/" + manifest.SignedName(release, signature.KeyID)
	}
	if data, err := reader.ReadAll(ctx, own, manifest.MaxSize); err != nil || manifest.Release(data) != release {
		return url
	}
	return own
}

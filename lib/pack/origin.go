package pack

import (
	"context"
	"errors"
	"fmt"

	"github.com/stretcher/stretcher/lib/internal/command/hint"
	"github.com/stretcher/stretcher/lib/internal/command/redact"
	"github.com/stretcher/stretcher/lib/internal/release/manifest"
	"github.com/stretcher/stretcher/lib/internal/release/trust"
	"github.com/stretcher/stretcher/lib/internal/store"
	"github.com/stretcher/stretcher/lib/job"
)

// origin is the release that --from names.
type origin struct {
	text     []byte
	manifest *job.Manifest

	signed    bool             // a signature lies beside the manifest
	signature *trust.Signature // or nil if it was not checked
}

func (k *packer) readOrigin(ctx context.Context) (*origin, error) {
	text, err := k.client.ReadAll(ctx, k.from, manifest.MaxSize)
	if err != nil {
		return nil, fmt.Errorf("read the release to promote: %w", err)
	}
	o := &origin{text: text}
	if err := k.checkOrigin(ctx, o); err != nil {
		return nil, fmt.Errorf("promote %s: %w", redact.URL(k.from), err)
	}
	return o, nil
}

// checkOrigin checks the signature before it believes anything that the manifest says.
func (k *packer) checkOrigin(ctx context.Context, o *origin) (err error) {
	o.signature, err = k.policy.Verify(ctx, k.client, k.from, o.text)
	if err != nil && ctx.Err() == nil {
		return hint.With(err, "promote a release that was packed with the --secret-key of this --public-key")
	} else if err != nil {
		return err
	}
	o.manifest, err = manifest.PreviewStored(o.text)
	switch {
	case err != nil:
		return err
	case o.manifest.Src == "" && !manifest.HasVariableSrc(o.text):
		return hint.With(errors.New("it has only commands, so there is no archive to promote"),
			"to run it elsewhere, give its URL to st-push")
	case o.manifest.Src == "" || o.manifest.Checksum == "":
		return hint.With(errors.New("its src or checksum depends on a variable, so only the hosts know its archive"),
			"give --from a manifest that spells out both")
	}
	if o.signature != nil {
		o.signed = true
		k.log.Infof("release %s is signed by key %016X", manifest.Release(o.text), o.signature.KeyID)
		return k.policy.CheckManifest(o.manifest)
	}
	first, _, _ := k.client.Peek(ctx, trust.SignatureURL(k.from), store.Span{Length: 1}, store.Options{})
	o.signed = len(first) > 0
	if o.signed {
		k.log.Warnf("release %s has a signature, which was not checked; give --public-key", manifest.Release(o.text))
	}
	return nil
}

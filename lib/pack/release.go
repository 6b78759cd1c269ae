package pack

import (
	"encoding/hex"
	"fmt"
	"path/filepath"

	"aead.dev/minisign"

	"github.com/stretcher/stretcher/lib/internal/archive/index"
	"github.com/stretcher/stretcher/lib/internal/release/manifest"
	"github.com/stretcher/stretcher/lib/job"
)

const signatureSuffix = ".minisig"

// writeRelease gives the archive its name, writes the other files beside it, and lists them all in rec.
func (k *packer) writeRelease(rec *job.Record, out *output, p *packed, text []byte, key *minisign.PrivateKey) error {
	sum := hex.EncodeToString(p.table.Archive[:])
	archiveName := sum + k.format.Extension()
	text, _, err := manifest.Fill(text, k.served.url(archiveName), sum)
	if err != nil {
		return fmt.Errorf("fill in %s: %w", k.options.Manifest, err)
	}
	release := manifest.Release(text)
	manifestName := manifest.Name(release)
	if key != nil {
		manifestName = manifest.SignedName(release, key.ID())
	}

	dir, err := out.releaseDir(release)
	if err != nil {
		return err
	}
	var uploads []job.Upload
	list := func(kind job.UploadKind, local, remote string) string {
		path := filepath.Join(dir, local)
		uploads = append(uploads, job.Upload{Kind: kind, Path: path, URL: k.stored.url(remote)})
		return path
	}
	archivePath := list(job.UploadArchive, archiveName, archiveName)
	if err := out.publish(p.file, archivePath); err != nil {
		return err
	}
	type file struct {
		kind job.UploadKind
		name string
		data []byte
	}
	files := []file{{job.UploadIndex, archiveName + index.Suffix, index.Encode(p.table, &p.times)}}
	if key != nil {
		files = append(files, file{job.UploadSignature, manifestName + signatureSuffix, sign(*key, text, manifestName)})
	}
	for _, f := range append(files, file{job.UploadManifest, manifestName, text}) {
		if err := out.write(list(f.kind, f.name, f.name), f.data); err != nil {
			return err
		}
	}
	if key != nil {
		list(job.UploadLatestSignature, manifestName+signatureSuffix, manifest.LatestName+signatureSuffix)
	}
	list(job.UploadLatest, manifestName, manifest.LatestName)

	rec.Release, rec.ManifestURL, rec.Uploads = release, k.served.url(manifestName), uploads
	rec.Archive = &job.Archive{Path: archivePath, Size: p.table.Size(), Checksum: sum}
	return nil
}

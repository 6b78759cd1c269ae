package pack

import (
	"fmt"

	"github.com/stretcher/stretcher/lib/cli"
	"github.com/stretcher/stretcher/lib/internal/archive/chunk"
	"github.com/stretcher/stretcher/lib/internal/command/redact"
	"github.com/stretcher/stretcher/lib/internal/release/exclude"
	"github.com/stretcher/stretcher/lib/internal/store"
	"github.com/stretcher/stretcher/lib/internal/store/location"
)

// Options are the arguments and flags of st-pack.
type Options struct {
	cli.CommonFlags

	Dir       string   `arg:"" help:"What to pack: a directory, a tar or compressed tar, a zip, or a single file."`
	Manifest  string   `required:"" placeholder:"FILE" help:"The manifest, in which src and checksum are filled in."`
	To        string   `required:"" placeholder:"URL" help:"Where the release will be stored, such as s3://releases/web/."`
	URL       string   `placeholder:"URL" help:"Where hosts read what is stored at --to, if that differs."`
	Base      string   `placeholder:"URL|none" help:"The manifest of the previous release, whose mtimes are kept (default: latest.yml at --to)."`
	Label     []string `sep:"none" placeholder:"KEY=VALUE" help:"Label the release. Repeatable. In a git checkout, commit is a label by default; an empty value removes one."`
	Exclude   []string `sep:"none" placeholder:"PATTERN" help:"Leave out what this rsync pattern matches. Repeatable."`
	Format    string   `enum:"gzip,zstd" default:"gzip" placeholder:"gzip|zstd" help:"Compression of the archive."`
	KeepOwner bool     `help:"Record the files' owners and groups, instead of root."`
	Owner     string   `placeholder:"USER:GROUP" help:"Give every file to this user and group on the hosts, instead of root."`
	SecretKey string   `placeholder:"FILE" help:"Sign the manifest with this minisign key. Its password, if any, is read from STRETCHER_SECRET_KEY_PASSWORD."`
	Out       string   `placeholder:"DIR" help:"Write the release's files here (default: under the cache directory, where later runs prune them)."`
	CacheDir  string   `placeholder:"DIR" help:"The cache directory (root: /var/cache/stretcher)."`

	cli.SourceFlags
}

func (k *packer) readFlags() (err error) {
	o := k.options
	k.format = chunk.Format(o.Format)
	k.stored, err = parseFolder(o.To)
	if err != nil {
		return fmt.Errorf("--to %w", err)
	}
	k.served = k.stored
	if o.URL != "" {
		k.served, err = parseFolder(o.URL)
		if err != nil {
			return fmt.Errorf("--url %w", err)
		}
	} else if url := k.stored.url(""); redact.URL(url) != url {
		k.log.Warnf("the password or query of --to goes into the manifest, for every host to read; " +
			"give --url to keep it out")
	}
	if o.Base != "" && o.Base != noBase {
		if _, err := location.Clean(o.Base); err != nil {
			return fmt.Errorf("--base %w", err)
		}
	}
	k.labels, err = parseLabels(o.Label)
	if err != nil {
		return err
	}
	k.owner, err = parseOwner(o)
	if err != nil {
		return err
	}
	var warnings []string
	k.excludes, warnings, err = exclude.New(nil, o.Exclude)
	if err != nil {
		return fmt.Errorf("--exclude: %w", err)
	}
	for _, warning := range warnings {
		k.log.Warnf("--exclude: %s", warning)
	}
	k.client, err = store.New(store.Config(o.SourceFlags), k.log)
	return err
}

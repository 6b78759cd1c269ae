package cli

import "github.com/stretcher/stretcher/lib/job"

// FetchFlags are the flags that st-fetch alone acts on.
type FetchFlags struct {
	RandomDelay job.Duration `placeholder:"DURATION" help:"Sleep for a random time below this before loading the manifest."`
	Allow       []string     `sep:"none" placeholder:"PREFIX" help:"Refuse a manifest whose URL is not under this prefix, such as s3://releases/web/. Repeatable."`
	PublicKey   []string     `sep:"none" placeholder:"KEY|FILE" help:"Refuse a manifest that this minisign key did not sign; the signature is at its URL plus .minisig. Repeatable."`
	App         string       `placeholder:"NAME" help:"Refuse a manifest that is not of this app."`
}

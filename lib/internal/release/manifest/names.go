package manifest

import "fmt"

// LatestName is the name under which a store has a copy of the newest manifest.
const LatestName = "latest.yml"

// Name is the name of a release's manifest in a store.
func Name(release string) string { return release + ".yml" }

// SignedName is Name with the signing key's ID added. The signature's file is named after the
// manifest, so each key needs its own name.
func SignedName(release string, keyID uint64) string {
	return Name(fmt.Sprintf("%s-%016X", release, keyID))
}

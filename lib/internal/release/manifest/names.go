package manifest

import "fmt"

// LatestName is the name under which a store has a copy of the newest manifest.
const LatestName = "latest.yml"

// Name is the name that a store keeps for a release's manifest.
func Name(release string) string { return release + ".yml" }

// SignedName also has the key's ID: the signature is named after the manifest, and differs from key to key.
func SignedName(release string, keyID uint64) string {
	return Name(fmt.Sprintf("%s-%016X", release, keyID))
}

package manifest

import (
	"regexp"
	"slices"
	"strings"

	"github.com/stretcher/stretcher/lib/job"
)

var filledLine = regexp.MustCompile(`(?m)^(src|checksum):.*$|` + labelsBlock.String())

// PreviewStored is Preview for a release in a store. Where variables decide on the manifest's shape,
// it still finds src, checksum and the labels, if they have no template, as st-pack writes them.
func PreviewStored(data []byte) (*job.Manifest, error) {
	m, warnings, err := Preview(data)
	if err != nil || !slices.Contains(warnings, shapeUnknown) {
		return m, err
	}
	text, _ := decodeText(data) // Preview has decoded it
	lines := strings.Join(filledLine.FindAllString(text, -1), "\n")
	filled, warnings, err := Preview([]byte(lines + "\ndest: /" + marker))
	if err == nil && len(warnings) == 0 { // a repeated key gets a warning
		m.Src, m.Checksum, m.Labels = filled.Src, filled.Checksum, filled.Labels
	}
	return m, nil
}

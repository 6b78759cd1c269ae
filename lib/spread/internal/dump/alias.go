package dump

import (
	"bytes"
	"fmt"
	"regexp"

	"gopkg.in/yaml.v3"
)

var maybeAnchor = regexp.MustCompile(`&[\w-]+\s`)

// checkAliases refuses YAML that its aliases would blow up. The parser
// limits how many there are, but not the size of what they repeat.
func checkAliases(text []byte) error {
	if bytes.IndexByte(text, '*') < 0 || !maybeAnchor.Match(text) {
		return nil
	}
	var root yaml.Node
	if err := yaml.Unmarshal(text, &root); err != nil {
		return err
	}
	if expandedSize(&root, map[*yaml.Node]int{}) > maxObject {
		return fmt.Errorf("its aliases expand past the limit of %d MiB", maxObject>>20)
	}
	return nil
}

// expandedSize stops counting just past maxObject. An anchor comes before its aliases, so sizes has it by then.
func expandedSize(n *yaml.Node, sizes map[*yaml.Node]int) int {
	size := 1 + len(n.Value) + sizes[n.Alias]
	for _, child := range n.Content {
		size = min(size+expandedSize(child, sizes), maxObject+1)
	}
	if n.Anchor != "" {
		sizes[n] = size
	}
	return size
}

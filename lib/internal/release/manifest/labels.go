package manifest

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"gopkg.in/yaml.v3"

	"github.com/stretcher/stretcher/lib/internal/command/hint"
	"github.com/stretcher/stretcher/lib/job"
)

const (
	// labelsKey starts with x-, so that 1.0.0 ignores it without a warning.
	labelsKey = "x-stretcher-labels"
	// maxLabelBytes bounds all keys and values together, since every host repeats them in its report.
	maxLabelBytes = 8 << 10
)

var (
	labelKey = regexp.MustCompile(`^\w[\w./-]{0,62}$`)
	// labelsBlock is the line of labelsKey with the indented lines below it, up to a line that begins with an action.
	labelsBlock = regexp.MustCompile(`(?m)^` + labelsKey + `:.*(\n([ \t]+[^\s{].*|#.*|[ \t]*)$)*`)
)

// CheckLabels refuses labels that a hook could not get as they are. Its error never has a value.
func CheckLabels(labels job.Labels) error {
	size, keyOf := 0, map[string]string{}
	for _, key := range labels.Keys() {
		value, variable := labels[key], job.LabelVariable(key)
		switch {
		case !labelKey.MatchString(key):
			return fmt.Errorf("the key %.80q is not up to 63 letters, digits and _ . / -", key)
		case keyOf[variable] != "":
			return fmt.Errorf("the keys %s and %s would both reach hooks as %s", keyOf[variable], key, variable)
		case !utf8.ValidString(value) || strings.ContainsRune(value, 0):
			return fmt.Errorf("the value of %s is not UTF-8 text", key)
		}
		size, keyOf[variable] = size+len(key)+len(value), key
	}
	if size > maxLabelBytes {
		return fmt.Errorf("the labels have %d bytes in all, and the limit is %d", size, maxLabelBytes)
	}
	return nil
}

func checkLabels(m *job.Manifest) error {
	if err := CheckLabels(m.Labels); err != nil {
		return invalid(labelsKey, err.Error(), "give labels with st-pack --label KEY=VALUE")
	}
	return nil
}

func (d *document) labels(into *job.Labels) setter {
	return func(key string, n *yaml.Node) error {
		return d.eachEntry(key, n, func(e entry) (err error) {
			if *into == nil {
				*into = job.Labels{}
			}
			(*into)[e.name], err = d.scalar(key, e.value)
			return err
		})
	}
}

// OwnLabels returns the labels that are written in a manifest, as Fill has made it. It refuses any that
// depend on a variable, since SetLabels could not keep them.
func OwnLabels(filled []byte) (job.Labels, error) {
	p := &preview{document: newDocument(string(filled))}
	m, err := p.read()
	if err == nil && slices.Contains(p.warnings, shapeUnknown) && !p.depends(labelsKey) { // read them alone
		p = &preview{document: newDocument(labelsBlock.FindString(string(filled)) + "\ncommands: {pre: [a]}")}
		m, err = p.read()
	}
	switch {
	case err != nil:
		return nil, err
	case p.depends(labelsKey):
		return nil, hint.With(errors.New(labelsKey+" depends on a variable, but a label is the same text on all hosts"),
			"give its value with --label KEY=VALUE")
	}
	return m.Labels, nil
}

// SetLabels returns a manifest, as Fill has made it, with these labels in place of any that it had.
func SetLabels(filled []byte, labels job.Labels) ([]byte, error) {
	if err := CheckLabels(labels); err != nil {
		return nil, err
	}
	var pairs []string
	for _, key := range labels.Keys() {
		pairs = append(pairs, strconv.Quote(key)+": "+quoteLabel(labels[key]))
	}
	value := "{" + strings.Join(pairs, ", ") + "}"
	_, before, _ := Preview(filled) // Fill has checked it
	unchecked := slices.Contains(before, shapeUnknown)
	for _, last := range []bool{true, false} {
		labelled := []byte(setSpelled(string(filled), labelsKey, value, value, last))
		m, warnings, err := Preview(labelled)
		if err == nil && (maps.Equal(m.Labels, labels) || unchecked && slices.Contains(warnings, shapeUnknown)) {
			return labelled, nil
		}
	}
	return nil, hint.With(errors.New("the labels cannot be filled in"),
		"remove %s from the manifest, and give each with --label", labelsKey)
}

// quoteLabel hides braces in YAML's escapes, so that no template engine finds an action in the value.
func quoteLabel(value string) string {
	return strings.NewReplacer("{", `\u007b`, "}", `\u007d`).Replace(strconv.Quote(value))
}

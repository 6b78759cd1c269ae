package job

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// LabelPrefix starts the name of the variable in which a hook gets a label.
const LabelPrefix = "STRETCHER_LABEL_"

// Labels are free text about a release, by key. They change nothing about its deploy.
type Labels map[string]string

// LabelVariable names the variable of a label: its key in upper case, with _ for each of . / and -.
func LabelVariable(key string) string {
	return LabelPrefix + strings.NewReplacer(".", "_", "/", "_", "-", "_").Replace(strings.ToUpper(key))
}

// Keys returns the keys in order.
func (l Labels) Keys() []string { return slices.Sorted(maps.Keys(l)) }

// Environ returns the labels as a hook gets them.
func (l Labels) Environ() (env []string) {
	for _, key := range l.Keys() {
		env = append(env, LabelVariable(key)+"="+l[key])
	}
	return env
}

// String gives the labels on one line. A value that is not one plain word is quoted.
func (l Labels) String() string {
	needsQuotes := func(r rune) bool { return r == ' ' || r == '"' || r == '\\' || !unicode.IsPrint(r) }
	var pairs []string
	for _, key := range l.Keys() {
		value := l[key]
		if value == "" || strings.ContainsFunc(value, needsQuotes) {
			value = strconv.Quote(value)
		}
		pairs = append(pairs, key+"="+value)
	}
	return strings.Join(pairs, " ")
}

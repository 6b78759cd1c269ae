package manifest

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

// Change is one difference between two manifests. Its values are as written: no template is expanded.
type Change struct {
	Sign  byte   // '+', '-' or '~'
	Key   string // dotted, such as commands.pre
	Value string // "OLD -> NEW" for '~'
}

func (c Change) String() string {
	if c.Key == "" {
		return string(c.Sign) + " " + c.Value
	}
	return string(c.Sign) + " " + strings.Replace(c.Key, labelsKey, "labels", 1) + ": " + c.Value
}

// IsHook reports whether the change is to a command that hosts run.
func (c Change) IsHook() bool { return isHookKey(c.Key) }

// hookOrder has the keys that hold commands, in the order in which a deploy reaches them.
var hookOrder = []string{
	"commands.pre", "commands.post", "health.command", "commands.rollback", "commands.success", "commands.failure",
}

func hookRank(key string) int {
	at := slices.IndexFunc(hookOrder, func(hook string) bool { return strings.HasPrefix(key+".", hook+".") })
	if at < 0 {
		return len(hookOrder)
	}
	return at
}

func isHookKey(key string) bool { return hookRank(key) < len(hookOrder) }

// Compare returns what changes from one manifest to the next, hooks first. before is nil for a first
// release. It leaves out src and checksum, and the values of variables and headers, which may be secrets.
func Compare(before, after []byte) []Change {
	old, oldParsed := outlineKeys(before)
	next, nextParsed := outlineKeys(after)
	if !oldParsed || !nextParsed {
		old, next = outlineLines(before), outlineLines(after)
	}
	both := maps.Clone(old)
	maps.Copy(both, next)
	delete(both, "src")
	delete(both, "checksum")
	var changes []Change
	for _, key := range slices.SortedFunc(maps.Keys(both), func(a, b string) int {
		return cmp.Or(cmp.Compare(hookRank(a), hookRank(b)), strings.Compare(a, b))
	}) {
		changes = append(changes, compareSetting(key, old[key], next[key])...)
	}
	return changes
}

func compareSetting(key string, old, next setting) (changes []Change) {
	if slices.Equal(old.values, next.values) {
		return nil
	}
	if len(old.values) == 1 && len(next.values) == 1 && !old.list && !next.list && !isHookKey(key) {
		if mayBeSecret(key, old.values[0]+" "+next.values[0]) {
			return []Change{{'~', key, hiddenValue}}
		}
		return []Change{{'~', key, old.values[0] + " -> " + next.values[0]}}
	}
	removed, keptBefore := subtract(old.values, next.values)
	added, keptAfter := subtract(next.values, old.values)
	if !slices.Equal(keptBefore, keptAfter) { // the order has changed, which only the whole lists can show
		removed, added = old.values, next.values
	}
	for i, value := range slices.Concat(removed, added) {
		c := Change{'+', key, value}
		if i < len(removed) {
			c.Sign = '-'
		}
		if mayBeSecret(key, value) {
			c.Value = hiddenValue
		}
		changes = append(changes, c)
	}
	return changes
}

// subtract divides values into those that others lacks and those that it has.
func subtract(values, others []string) (only, shared []string) {
	left := map[string]int{}
	for _, value := range others {
		left[value]++
	}
	for _, value := range values {
		left[value]--
		if left[value] < 0 {
			only = append(only, value)
		} else {
			shared = append(shared, value)
		}
	}
	return only, shared
}

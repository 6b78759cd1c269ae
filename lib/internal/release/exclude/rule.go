package exclude

import (
	"bytes"
	"strings"
)

// rule is a glob and the part of a path that it is matched against.
type rule struct {
	glob    glob
	include bool
	dirOnly bool

	components int  // how many trailing components to match; 0 is the whole path
	slashFirst bool // match with a leading slash, so that "**/x" finds a top-level x
	slashLast  bool // match a directory with a trailing slash, so that "dir/***" finds dir
}

func newRule(pattern string, include bool) (rule, error) {
	r := rule{include: include}
	if len(pattern) > 1 {
		pattern, r.dirOnly = strings.CutSuffix(pattern, "/")
	}
	r.slashLast = strings.HasSuffix(pattern, "***")
	switch {
	case pattern[0] == '/' || strings.HasPrefix(pattern, "**"):
		r.slashFirst = true
	case strings.Contains(pattern, "**"):
		r.slashFirst, pattern = true, "**/"+pattern
	default:
		r.components = strings.Count(pattern, "/") + 1
	}
	var err error
	r.glob, err = compile(pattern)
	return r, err
}

// matches tests a path that has a slash added at each end.
func (r *rule) matches(framed []byte, isDir bool) bool {
	if r.dirOnly && !isDir {
		return false
	}
	text := framed[:len(framed)-1]
	if isDir && r.slashLast {
		text = framed
	}
	if !bytes.HasSuffix(text, r.glob.tail) {
		return false
	}
	if r.slashFirst {
		return r.glob.matches(text)
	}
	start := len(text)
	for range r.components {
		start = bytes.LastIndexByte(text[:start], '/')
		if start < 0 {
			return false
		}
	}
	return r.glob.matches(text[start+1:])
}

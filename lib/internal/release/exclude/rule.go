package exclude

import (
	"bytes"
	"strings"
)

// rule is a glob together with the part of a path that it is held against.
type rule struct {
	glob    glob
	include bool
	dirOnly bool

	components int  // the last so many components; 0 is the whole path
	slashFirst bool // the path with a slash before it, so that "**/x" finds a top-level x
	slashLast  bool // a directory with a slash after it, so that "dir/***" finds dir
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

// matches judges a path that has a slash added at each end.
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
		if start = bytes.LastIndexByte(text[:start], '/'); start < 0 {
			return false
		}
	}
	return r.glob.matches(text[start+1:])
}

package chunk

import (
	"crypto/sha256"
	"encoding/binary"
	"math"
)

const (
	// large is the size from which a file has members of its own.
	large = 64 << 10

	// A member is downloaded whole when any entry in it changes, so its cost is its
	// bytes times its entries. One that costs more than maxCost is cut in two.
	maxCost = 160 << 10
	// minGroup keeps members from being so short that they hardly compress.
	minGroup = 4 << 10
)

const blockSize = 512

// Entry is what the cuts between entries depend on. Content and times are not
// part of it, so an edit seldom moves a cut.
type Entry struct {
	Path string
	Size int64
}

// Starts reports for each entry whether a member begins with it.
func Starts(entries []Entry) []bool {
	g := grouping{
		starts: make([]bool, len(entries)), ranks: make([]uint64, len(entries)), offsets: make([]int64, len(entries)+1),
	}
	for i, e := range entries {
		sum := sha256.Sum256([]byte(e.Path))
		g.ranks[i] = binary.BigEndian.Uint64(sum[:])
		g.offsets[i+1] = g.offsets[i] + blockSize + (e.Size+blockSize-1)/blockSize*blockSize
	}
	from := 0
	for i, e := range entries {
		if e.Size >= large {
			g.divide(from, i)
			g.starts[i], from = true, i+1
		}
	}
	g.divide(from, len(entries))
	return g.starts
}

type grouping struct {
	starts  []bool
	ranks   []uint64
	offsets []int64
}

// divide cuts a series of small entries before the one of lowest rank, and then each side likewise.
// The rank is a hash of the path, so a new entry moves only the cuts next to it.
func (g grouping) divide(from, to int) {
	if from == to {
		return
	}
	g.starts[from] = true
	if g.offsets[to]-g.offsets[from] <= maxCost/int64(to-from) {
		return
	}
	cut, lowest := 0, uint64(math.MaxUint64)
	for i := from + 1; i < to; i++ {
		if g.ranks[i] < lowest && min(g.offsets[i]-g.offsets[from], g.offsets[to]-g.offsets[i]) >= minGroup {
			cut, lowest = i, g.ranks[i]
		}
	}
	if cut > 0 {
		g.divide(from, cut)
		g.divide(cut, to)
	}
}

// Package archive reads a release's tar archive, compressed or not, as GNU tar
// would, and checks its checksum in the same pass.
package archive

import (
	"archive/tar"
	"errors"
	"fmt"
	"hash"
	"io"

	"github.com/dustin/go-humanize"

	"github.com/stretcher/stretcher/lib/internal/command/hint"
	"github.com/stretcher/stretcher/lib/internal/release/checksum"
)

const blockSize = 512

// Limits bound what an archive may unpack to.
type Limits struct {
	Entries int64
	Bytes   int64
}

// File is an archive that can be read any number of times.
type File struct {
	Data   io.ReaderAt
	Size   int64
	Sum    checksum.Sum
	Limits Limits
}

// Reader yields the entries of an archive. Nothing that it has yielded is
// vouched for until Next has returned io.EOF.
type Reader struct {
	file   File
	hash   hash.Hash
	packed *ahead // the file's bytes, hashed
	plain  stream
	tar    *tar.Reader
	memory *memory // nil unless runs are noted

	extended extensions
	entries  int64
	bytes    int64
}

// stream is a tar archive, decompressed ahead of its reader.
type stream interface {
	io.Reader
	position() int64
	close()
}

// Open starts reading f from its beginning.
func (f File) Open() *Reader { return f.open(nil) }

// OpenKnowing is Open for a caller that keeps the Runs of one archive for the next.
func (f File) OpenKnowing(earlier Runs) *Reader { return f.open(earlier.byHead()) }

func (f File) open(known map[digest]*run) *Reader {
	r := &Reader{file: f, hash: f.Sum.NewHash()}
	r.packed = readAhead(func(w io.Writer) error {
		return pour(w, io.TeeReader(io.NewSectionReader(f.Data, 0, f.Size), r.hash))
	})
	if f.inMembers() {
		m := &members{file: f.Data, scan: startScan(newCutter(r.packed, f.Size), known)}
		if r.plain = m; known != nil {
			r.memory = &memory{members: m}
		}
	} else {
		r.plain = readAhead(func(w io.Writer) error { return decompress(w, r.packed, f) })
	}
	r.tar = tar.NewReader(r.plain)
	return r
}

// Close ends the goroutines that read ahead.
func (r *Reader) Close() {
	r.plain.close()
	r.packed.close()
}

// Next moves to the next entry. It returns io.EOF only at the end of a whole
// archive that has the right checksum.
func (r *Reader) Next() (Entry, error) {
	for {
		if _, err := io.Copy(io.Discard, r.tar); err != nil {
			return Entry{}, r.explain(err)
		}
		start := (r.plain.position() + blockSize - 1) / blockSize * blockSize
		if e, ok, err := r.recall(start); err != nil {
			return Entry{}, r.explain(err)
		} else if ok {
			return e, r.count(e.Size)
		}
		header, err := r.tar.Next()
		if errors.Is(err, io.EOF) {
			return Entry{}, r.finish(start)
		} else if err != nil && !errors.Is(err, tar.ErrInsecurePath) {
			return Entry{}, r.explain(err)
		}
		if err := r.count(header.Size); err != nil {
			return Entry{}, err
		}
		if isEntry, err := r.extended.apply(header, r.tar); err != nil {
			return Entry{}, r.explain(err)
		} else if isEntry {
			e, err := newEntry(header)
			if r.memory != nil {
				r.memory.note(e, header)
			}
			return e, err
		} else if r.memory != nil {
			r.memory.spoilt = true
		}
	}
}

// recall returns the entry at offset start if it is in a known run.
func (r *Reader) recall(start int64) (Entry, bool, error) {
	if r.memory == nil {
		return Entry{}, false, nil
	}
	// A tar reader leaves an entry's padding until it reads the next header.
	if padding := start - r.plain.position(); padding > 0 {
		if _, err := io.CopyN(io.Discard, r.plain, padding); errors.Is(err, io.EOF) {
			return Entry{}, false, io.ErrUnexpectedEOF
		} else if err != nil {
			return Entry{}, false, err
		}
		r.tar = tar.NewReader(r.plain)
	}
	return r.memory.recall(r.extended.global == nil && r.extended.next == nil)
}

// Read reads the content of the current entry.
func (r *Reader) Read(p []byte) (int, error) {
	var content io.Reader = r.tar
	if r.Earlier() > 0 {
		content = r.memory
	}
	n, err := content.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = r.explain(err)
	}
	return n, err
}

func (r *Reader) count(size int64) error {
	if r.entries++; r.entries > r.file.Limits.Entries {
		return r.file.Limits.TooMany()
	}
	if size > r.file.Limits.Bytes-r.bytes {
		return r.file.Limits.TooLarge()
	}
	r.bytes += max(size, 0)
	return nil
}

// TooMany is the error for an archive beyond the limit on entries.
func (l Limits) TooMany() error {
	return hint.With(fmt.Errorf("the archive has more than %s entries", humanize.Comma(l.Entries)), "raise the limit with --max-entries")
}

// TooLarge is the error for an archive beyond the limit on bytes.
func (l Limits) TooLarge() error {
	return hint.With(fmt.Errorf("the archive unpacks to more than %s", humanize.IBytes(uint64(l.Bytes))), "raise the limit with --max-unpacked")
}

// finish is called when the tar reader has found no header at offset start.
// It takes the end of the data for the end of the archive; only a zero block proves that.
func (r *Reader) finish(start int64) error {
	if r.plain.position() < start+blockSize {
		return r.explain(io.ErrUnexpectedEOF)
	}
	// The decompressor's own checksum comes last.
	const padding = 64 << 20 // tar pads its last record, whose size is the packer's choice
	room := min(r.file.Limits.Bytes-r.bytes, 1<<62) + padding
	if n, err := io.CopyN(io.Discard, r.plain, room); n == room {
		return r.file.Limits.TooLarge()
	} else if !errors.Is(err, io.EOF) {
		return r.explain(err)
	}
	if err := r.checkSum(); err != nil {
		return err
	}
	return io.EOF
}

func (r *Reader) checkSum() error {
	r.plain.close()
	if _, err := io.Copy(io.Discard, r.packed); err != nil {
		return fmt.Errorf("read the archive: %w", err)
	}
	return hint.With(r.file.Sum.Check(r.hash), "the archive has changed since it was verified; run st-verify again")
}

// explain names the likeliest cause of a failure to decode.
func (r *Reader) explain(err error) error {
	if mismatch := r.checkSum(); mismatch != nil {
		return mismatch
	}
	const rebuild = "it has the manifest's checksum, so it was published this way; build it again"
	switch {
	case hint.Of(err) != "":
		return err
	case r.file.Size == 0:
		return hint.With(errors.New("the archive is an empty file"), rebuild)
	case r.entries == 0 && (errors.Is(err, tar.ErrHeader) || errors.Is(err, io.ErrUnexpectedEOF) && r.plain.position() > 0 && r.plain.position() < blockSize):
		return hint.With(errors.New("the file is not a tar archive"), formats)
	case errors.Is(err, io.ErrUnexpectedEOF):
		return hint.With(errors.New("the archive is cut short"), rebuild)
	default:
		return hint.With(fmt.Errorf("the archive is corrupt: %w", err), rebuild)
	}
}

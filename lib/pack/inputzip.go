package pack

import (
	"archive/tar"
	"archive/zip"
	"cmp"
	"compress/bzip2"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/sys/unix"
	"golang.org/x/text/encoding/charmap"

	"github.com/stretcher/stretcher/lib/internal/archive"
	"github.com/stretcher/stretcher/lib/internal/command/hint"
)

// Numbers of the zip format.
const (
	zipEncrypted        = 1 << 0 // a flag
	zipBzip2            = 12     // a method
	zipUnix, zipDarwin  = 3, 19  // the systems that record modes
	zipUnicodePathField = 0x7075
)

// isZip goes by the first bytes, so that a program with a zip appended stays a program. In a file that is
// named as a zip, something else may come first.
func isZip(content *io.SectionReader, named bool) bool {
	for _, magic := range []string{"PK\x03\x04", "PK\x05\x06", "PK\x07\x08"} { // a file, an empty zip, a split one
		if startsWith(io.NewSectionReader(content, 0, content.Size()), magic) {
			return true
		}
	}
	if !named {
		return false
	}
	_, err := zip.NewReader(content, content.Size())
	return err == nil
}

func (k *packer) readZip(ctx context.Context, in *input) error {
	if k.owner.keep {
		return hint.With(errors.New("--keep-owner cannot take owners from a zip"), "give --owner USER:GROUP instead")
	}
	r, err := zip.NewReader(in.file, in.info.Size())
	if err != nil && !errors.Is(err, zip.ErrInsecurePath) {
		return hint.With(fmt.Errorf("the archive is cut short or corrupt: %w", err), buildAgain)
	}
	r.RegisterDecompressor(zipBzip2, func(r io.Reader) io.ReadCloser { return io.NopCloser(bzip2.NewReader(r)) })
	for _, f := range r.File {
		name := zipName(f)
		at, err := archive.CleanPath(name)
		if err != nil {
			return fmt.Errorf("entry %.200q %w", name, err)
		}
		m := &member{header: zipHeader(f, name)}
		if err := in.readZipContent(ctx, f, m); err != nil {
			return cmp.Or(context.Cause(ctx), fmt.Errorf("entry %q: %w", at, err))
		}
		if err := in.top.put(at, m); err != nil {
			return err
		}
	}
	if len(r.File) > 0 && !slices.ContainsFunc(r.File, func(f *zip.File) bool { return unixMode(f) != 0 }) {
		k.log.Warnf("the zip has no Unix modes, so files get 0644 and none is executable")
	}
	return nil
}

func madeOnUnix(f *zip.File) bool {
	return f.CreatorVersion>>8 == zipUnix || f.CreatorVersion>>8 == zipDarwin
}

// unixMode returns an entry's type and permissions as stat would, or 0 if it has none.
func unixMode(f *zip.File) uint32 {
	if !madeOnUnix(f) {
		return 0
	}
	return f.ExternalAttrs >> 16
}

// zipName takes a name from Unix as the bytes that it is. One from Windows may have backslashes for
// slashes, and is in code page 437 unless it is UTF-8.
func zipName(f *zip.File) string {
	name := cmp.Or(unicodePath(f), f.Name)
	if madeOnUnix(f) {
		return name
	}
	if !utf8.ValidString(name) {
		name, _ = charmap.CodePage437.NewDecoder().String(name) // cannot fail: every byte has a character
	}
	return strings.ReplaceAll(name, `\`, "/")
}

// unicodePath returns the UTF-8 name that some writers add to one in a local code page, or "".
func unicodePath(f *zip.File) string {
	for extra := f.Extra; len(extra) >= 4; {
		id, size := binary.LittleEndian.Uint16(extra), int(binary.LittleEndian.Uint16(extra[2:]))
		if 4+size > len(extra) {
			break
		}
		field := extra[4 : 4+size] // a version, the CRC of the name that it stands for, and the name
		if id == zipUnicodePathField && size > 5 && field[0] == 1 &&
			binary.LittleEndian.Uint32(field[1:]) == crc32.ChecksumIEEE([]byte(f.Name)) {
			return string(field[5:])
		}
		extra = extra[4+size:]
	}
	return ""
}

// zipHeader takes any type but a directory and a symlink for a file: zip records its stdin as a FIFO.
func zipHeader(f *zip.File, name string) tar.Header {
	mode := unixMode(f)
	h := tar.Header{Typeflag: tar.TypeReg, Mode: 0o644, ModTime: f.Modified}
	if f.Mode().IsDir() || strings.HasSuffix(name, "/") {
		h.Typeflag, h.Mode = tar.TypeDir, 0o755
	} else if mode&unix.S_IFMT == unix.S_IFLNK {
		h.Typeflag = tar.TypeSymlink
	}
	if mode != 0 {
		h.Mode = int64(mode & 0o7777)
	}
	return h
}

func (in *input) readZipContent(ctx context.Context, f *zip.File, m *member) error {
	if m.isDir() {
		return nil
	}
	if f.Flags&zipEncrypted != 0 {
		return hint.With(errors.New("it is encrypted"), "unzip the archive with its password, and pack the directory")
	}
	content, err := f.Open()
	if err != nil {
		return zipError(f, err)
	}
	defer func() { _ = content.Close() }()
	if m.header.Typeflag == tar.TypeSymlink {
		target, err := io.ReadAll(io.LimitReader(content, maxTarget+1))
		m.header.Linkname = string(target)
		return zipError(f, err)
	}
	m.content, err = in.spool.add(ctx, content, f.UncompressedSize64)
	m.header.Size = m.content.size
	return zipError(f, err)
}

func zipError(f *zip.File, err error) error {
	switch {
	case err == nil, hint.Of(err) != "":
		return err
	case errors.Is(err, zip.ErrAlgorithm):
		return hint.With(fmt.Errorf("its compression method, number %d, is neither deflate nor bzip2", f.Method),
			"unzip the archive, and pack the directory")
	default:
		return hint.With(fmt.Errorf("the archive is corrupt: %w", err), buildAgain)
	}
}

package archive

import (
	"archive/tar"
	"bufio"
	"bytes"
	"compress/bzip2"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"

	"github.com/stretcher/stretcher/lib/internal/command/hint"
)

// maxWindow caps the history that an archive can make a decompressor keep.
// It admits xz -9 and zstd --ultra -22 or --long.
const maxWindow = 128 << 20

const (
	formats   = "src must be a tar archive: plain, gzip, bzip2, xz or zstd"
	gzipMagic = "\x1f\x8b"
	zstdMagic = "\x28\xb5\x2f\xfd"
)

var errWindow = hint.With(
	fmt.Errorf("the archive needs a decompression window above the limit of %d MiB", maxWindow>>20),
	"compress it with a smaller window or dictionary")

// decompress writes the tar stream in compressed to w, telling the format by content. It reports
// whether the file is sealed, which is to say that its compression proves that nothing is missing.
func decompress(w io.Writer, compressed io.Reader, f File) (sealed bool, err error) {
	in := bufio.NewReaderSize(compressed, 64<<10)
	head, _ := in.Peek(blockSize)
	starts := func(magic string) bool { return bytes.HasPrefix(head, []byte(magic)) }
	switch {
	case isTarHeader(head): // first, since a file's name may look like any magic number
		return false, copyByRead(w, in)
	case starts(gzipMagic):
		return gunzip(w, in)
	case starts("BZh"):
		return bunzip2(w, in)
	case starts("\xfd7zXZ\x00"):
		return f.endsInXZFooter(), unxz(w, in, f)
	case starts(zstdMagic), isSkippableFrame(head):
		return f.isOneZstdFrame(), unzstd(w, in)
	}
	unsupported := map[string]string{
		"PK\x03\x04": "zip", "LZIP": "lzip", "\x04\x22\x4d\x18": "lz4",
		"\x1f\x9d": "compress (.Z)", "\x89LZO": "lzop", "7z\xbc\xaf": "7z",
	}
	for magic, name := range unsupported {
		if starts(magic) {
			return false, hint.With(unsupportedFormat(name), formats)
		}
	}
	return false, copyByRead(w, in)
}

type unsupportedFormat string

func (f unsupportedFormat) Error() string { return "the archive is in " + string(f) + " format" }

// isSkippableFrame recognises the zstd frame that pzstd starts a file with.
func isSkippableFrame(head []byte) bool {
	return len(head) > 4 && head[0]&0xf0 == 0x50 && string(head[1:4]) == "\x2a\x4d\x18"
}

func isTarHeader(block []byte) bool {
	_, err := tar.NewReader(bytes.NewReader(block)).Next()
	// An extended header is valid, but wants more than one block.
	return len(block) == blockSize &&
		(err == nil || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, tar.ErrInsecurePath))
}

// gunzip reads every member. Like the other decompressors here it ignores what
// follows the last one: bsdtar pads what it writes to a pipe.
func gunzip(w io.Writer, in *bufio.Reader) (sealed bool, err error) {
	var member gzip.Reader
	for {
		if magic, _ := in.Peek(2); string(magic) != gzipMagic {
			return onlyPadding(in), nil
		}
		if err := member.Reset(in); err != nil {
			return false, err
		}
		member.Multistream(false)
		if err := copyByRead(w, &member); err != nil {
			return false, err
		}
	}
}

func bunzip2(w io.Writer, in *bufio.Reader) (sealed bool, err error) {
	err = copyByRead(w, bzip2.NewReader(in))
	if err != nil && strings.Contains(err.Error(), "bad magic value in continuation file") {
		return onlyPadding(in), nil
	}
	return err == nil, err
}

func unxz(w io.Writer, in io.Reader, f File) error {
	if err := checkXZWindow(io.NewSectionReader(f.Data, 0, f.Size)); err != nil {
		return err
	}
	r, err := xz.NewReader(in)
	if err == nil {
		err = copyByRead(w, r)
	}
	if err != nil && strings.Contains(err.Error(), "filter") {
		return hint.With(fmt.Errorf("the archive uses an xz filter other than LZMA2: %w", err),
			"compress it without options such as --x86 or --delta")
	}
	return err
}

func unzstd(w io.Writer, in io.Reader) error {
	r, err := zstd.NewReader(in, zstd.WithDecoderMaxWindow(maxWindow), zstd.WithDecoderLowmem(true))
	if err != nil {
		return err
	}
	defer r.Close()
	switch err := copyByRead(w, r); {
	case errors.Is(err, zstd.ErrWindowSizeExceeded), errors.Is(err, zstd.ErrDecoderSizeExceeded):
		return errWindow
	case errors.Is(err, zstd.ErrMagicMismatch):
		return nil
	default:
		return err
	}
}

package archive

import (
	"bufio"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"

	"github.com/ulikunitz/xz/lzma"
)

// checkXZWindow refuses a file with a block that asks for too large a dictionary, which the xz library
// would allocate without a limit. Block headers start at multiples of four bytes and end in a CRC, so
// they can be found without decoding anything.
func checkXZWindow(file io.Reader) error {
	const longestHeader = 1024
	in := bufio.NewReaderSize(file, 64<<10)
	for {
		data, err := in.Peek(in.Size())
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		end := len(data)
		if err == nil {
			end -= longestHeader
		}
		for at := 0; at < end; at += 4 {
			if xzDictionary(data[at:]) > maxWindow {
				return errWindow
			}
		}
		if err != nil {
			return nil
		}
		_, _ = in.Discard(end) // already buffered
	}
}

// xzDictionary returns the dictionary size in the LZMA2 block header that data
// starts with, or 0 if it starts with none.
func xzDictionary(data []byte) int64 {
	size := (int(data[0]) + 1) * 4
	if size < 12 || size > len(data) || data[1]&0x3f != 0 ||
		crc32.ChecksumIEEE(data[:size-4]) != binary.LittleEndian.Uint32(data[size-4:]) {
		return 0
	}
	fields := data[2 : size-4]
	// The optional compressed and uncompressed sizes, then the filter's ID.
	for range 1 + data[1]>>7 + data[1]>>6&1 {
		_, n := binary.Uvarint(fields)
		fields = fields[max(n, 0):]
	}
	if len(fields) < 2 {
		return 0
	}
	dictionary, _ := lzma.DecodeDictCap(fields[1]) // the library refuses a bad one itself
	return dictionary
}

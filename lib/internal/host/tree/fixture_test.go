package tree_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/stretcher/stretcher/lib/internal/archive"
	"github.com/stretcher/stretcher/lib/internal/host/tree"
	"github.com/stretcher/stretcher/lib/internal/release/checksum"
)

// entry is an entry of an archive that is built in code.
type entry struct {
	tar.Header
	body string
}

func pack(entries []entry) ([]byte, error) {
	var buf bytes.Buffer
	w := tar.NewWriter(&buf)
	for _, e := range entries {
		e.Size = int64(len(e.body))
		if err := w.WriteHeader(&e.Header); err != nil {
			return nil, err
		}
		if _, err := w.Write([]byte(e.body)); err != nil {
			return nil, err
		}
	}
	err := w.Close()
	return buf.Bytes(), err
}

const memberHeader = "\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\xff"

// packMembers compresses an archive in gzip members as st-pack does, starting a member at each entry
// that cut picks. Without compression, content that looks like a gzip header appears as one in the
// file.
func packMembers(entries []entry, level int, cut func(entry) bool) ([]byte, error) {
	const large = 64 << 10
	var out, plain bytes.Buffer
	z, err := gzip.NewWriterLevel(&out, level)
	if err != nil {
		return nil, err
	}
	flush := func() {
		var last []byte
		var member bytes.Buffer
		for plain.Len() > 0 {
			part := plain.Next(large)
			if !bytes.Equal(part, last) { // a long body repeats itself, and compressing is slow
				member.Reset()
				z.Reset(&member)
				_, failed := z.Write(part)
				last, err = part, errors.Join(err, failed, z.Close())
			}
			out.Write(member.Bytes())
		}
	}
	w := tar.NewWriter(&plain)
	for _, e := range entries {
		e.Size = int64(len(e.body))
		if e.Size >= large || cut(e) {
			flush()
		}
		err = errors.Join(err, w.WriteHeader(&e.Header))
		_, failed := w.Write([]byte(e.body))
		err = errors.Join(err, failed, w.Flush())
		if e.Size >= large {
			flush()
		}
	}
	flush()
	err = errors.Join(err, w.Close())
	flush()
	return out.Bytes(), err
}

func specFor(data []byte, dest string) tree.Spec {
	return tree.Spec{
		Archive: archive.File{
			Data: bytes.NewReader(data), Size: int64(len(data)),
			Sum:    checksum.Sum(fmt.Sprintf("%x", sha256.Sum256(data))),
			Limits: archive.Limits{Entries: 1000, Bytes: 8 << 20},
		},
		Dest: dest, Mode: 0o755, User: tree.CurrentUser(), NoFsync: true,
	}
}

// deploy reports whether it got as far as the commit.
func deploy(spec tree.Spec) (staged bool, err error) {
	p, err := tree.Stage(context.Background(), spec)
	if err != nil {
		return false, err
	}
	defer func() { _ = p.Discard() }()
	return true, p.Commit()
}

// describe lists all that a deploy must get right. Recent times count as equal:
// tar gives them to the directories that an archive only implies.
func describe(dir string) string {
	var list strings.Builder
	_ = filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err != nil {
			fmt.Fprintf(&list, "%s unreadable\n", strings.TrimPrefix(path, dir))
			return nil
		}
		st := info.Sys().(*syscall.Stat_t)
		var content []byte
		if info.Mode().IsRegular() {
			content, _ = os.ReadFile(path)
		}
		target, _ := os.Readlink(path)
		fmt.Fprintf(&list, "%s %v %d:%d %d %q %08x\n", strings.TrimPrefix(path, dir), info.Mode(), st.Uid, st.Gid,
			min(info.ModTime().Unix(), 1e9), target, crc32.ChecksumIEEE(content))
		return nil
	})
	return list.String()
}

package pack

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/term"

	"github.com/stretcher/stretcher/lib/internal/archive"
	"github.com/stretcher/stretcher/lib/internal/command/hint"
	"github.com/stretcher/stretcher/lib/internal/command/redact"
)

const (
	stdinName = "-"

	asItIs     = "to deploy the file as it is, put it in a directory and pack that"
	buildAgain = "build or download it again"
)

// archiveSuffix matches the names that promise an archive. Such a file is never deployed as it is, since
// it may be the error page of a failed download.
var archiveSuffix = regexp.MustCompile(
	`(?i)\.(zip|tar|tgz|tbz2?|txz|tzst|7z|rar|tar\.(gz|bz2|xz|zstd?|lz[4o]?|lzma|z|br))$`)

// packageExtensions are those of formats that are a zip or a tar inside, and are used without unpacking.
var packageExtensions = strings.Fields(`.jar .war .ear .aar .hpi .jpi .whl .egg .pex .pyz .phar .gem .crate .nupkg
	.apk .aab .ipa .xpi .vsix .ova .box .docx .xlsx .pptx .odt .ods .odp .epub .kmz .npz .pt .pth .keras`)

// inputKind is how an input file is read, in the words of the log.
type inputKind string

const (
	tarInput    inputKind = "a tar archive"
	zipInput    inputKind = "a zip archive"
	singleInput inputKind = "a single file"
)

// input is what to pack, if that is not a directory.
type input struct {
	file *os.File
	info fs.FileInfo
	name string // "" for a stream

	top   *member
	spool *spool
}

// readInput reads and checks the whole of an input file or stream, and returns its top directory.
func (k *packer) readInput(ctx context.Context, out *output) (*member, error) {
	in, err := k.openInput(ctx, out)
	if err != nil {
		return nil, err
	}
	defer func() { _ = in.file.Close() }()
	kind, err := in.kind()
	if err != nil {
		return nil, err
	}
	k.log.Infof("reading %s as %s", k.inputName(), kind)
	in.top = impliedDir()
	in.spool, err = newSpool(out)
	if err != nil {
		return nil, err
	}
	switch kind {
	case tarInput:
		err = in.readTar(ctx)
	case zipInput:
		err = k.readZip(ctx, in)
	case singleInput:
		err = in.readSingle(ctx)
	}
	if now, statErr := in.file.Stat(); statErr == nil && !unchanged(in.info, now) {
		return nil, errChanged
	} else if err != nil {
		return nil, err
	}
	if err := in.spool.flush(); err != nil {
		return nil, err
	}
	if kind != singleInput {
		k.tidy(in.top)
	} else if in.info.Size() == 0 {
		k.log.Warnf("%s is empty", k.inputName())
	}
	in.top.dateImplied()
	return in.top, nil
}

// tidy drops the metadata of macOS from an archive, and points out a layout that is seldom intended.
func (k *packer) tidy(top *member) {
	if dropped := top.dropAppleDouble(false); dropped > 0 {
		k.log.Infof("leaving out the metadata files of macOS (._*): %d", dropped)
	}
	if len(top.children) != 1 {
		return
	}
	if name := top.names()[0]; top.children[name].isDir() {
		k.log.Infof("all of it is in %q, which hosts will have below dest", name+"/")
	} else if archiveSuffix.MatchString(name) {
		k.log.Warnf("it holds only %q, which hosts will not unpack; to deploy what is in that, pack it instead", name)
	}
}

func (k *packer) inputName() string {
	if k.options.Dir == stdinName {
		return "stdin"
	}
	if strings.Contains(k.options.Dir, "://") {
		return redact.URL(k.options.Dir)
	}
	return k.options.Dir
}

func (k *packer) openInput(ctx context.Context, out *output) (*input, error) {
	path := k.options.Dir
	if path == stdinName {
		if file, ok := k.process.Stdin.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
			return nil, hint.With(errors.New("it is a terminal"), "pipe in a tar or zip archive")
		}
		return saveStream(ctx, out, func() (io.ReadCloser, error) { return io.NopCloser(k.process.Stdin), nil })
	}
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return nil, err
	case info.Mode()&fs.ModeNamedPipe != 0:
		return saveStream(ctx, out, func() (io.ReadCloser, error) { return os.Open(path) })
	case !info.Mode().IsRegular():
		return nil, errors.New("it is neither a directory, a file nor a pipe")
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	in := &input{file: file, info: info}
	if path != "/dev/stdin" && filepath.Dir(path) != "/dev/fd" {
		in.name = filepath.Base(path)
	}
	return in, nil
}

// saveStream copies a stream to a scratch file, since a zip and the end of a compressed tar are read out of order.
func saveStream(ctx context.Context, out *output, open func() (io.ReadCloser, error)) (*input, error) {
	file, err := out.createScratch()
	if err != nil {
		return nil, err
	}
	done := make(chan error, 1)
	go func() { // opening and reading a pipe can block for ever, and a signal must still end the command
		stream, err := open()
		if err == nil {
			_, err = io.Copy(file, stream)
			_ = stream.Close()
		}
		done <- err
	}()
	select {
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	case err := <-done:
		if err != nil {
			return nil, err
		}
	}
	info, err := file.Stat()
	return &input{file: file, info: info}, err
}

func (in *input) content() *io.SectionReader { return io.NewSectionReader(in.file, 0, in.info.Size()) }

// noLimits lets an archive be as large as a directory may be. Hosts apply their own limits.
var noLimits = archive.Limits{Entries: math.MaxInt64, Bytes: math.MaxInt64}

func (in *input) asTar() archive.File {
	return archive.File{Data: in.file, Size: in.info.Size(), Unpublished: true, Limits: noLimits}
}

// kind goes by the content. The name only marks a package, or rules out a single file.
func (in *input) kind() (inputKind, error) {
	extension := strings.ToLower(filepath.Ext(in.name))
	if slices.Contains(packageExtensions, extension) {
		return singleInput, nil
	}
	isTar, err := in.asTar().IsTar()
	switch {
	case err != nil:
		return "", err
	case isTar:
		return tarInput, nil
	case isZip(in.content(), extension == ".zip"):
		return zipInput, nil
	case in.name != "" && !archiveSuffix.MatchString(in.name):
		return singleInput, nil
	case in.info.Size() == 0:
		return "", hint.With(errors.New("it is empty"), buildAgain)
	}
	head := make([]byte, 16)
	n, _ := in.file.ReadAt(head, 0)
	err = fmt.Errorf("it is neither a zip nor a tar archive (plain, gzip, bzip2, xz or zstd), and starts with %q",
		head[:n])
	return "", hint.With(err, "%s; %s", buildAgain, asItIs)
}

func (in *input) readSingle(ctx context.Context) (err error) {
	m := &member{header: *diskHeader(in.info)}
	newLocalNames().fill(&m.header)
	m.header.Size, m.header.ModTime = in.info.Size(), in.info.ModTime()
	m.content, err = in.spool.add(ctx, in.content(), uint64(in.info.Size()))
	if err != nil {
		return err
	}
	return in.top.put(in.name, m)
}

// Package dump streams the objects of JSON or YAML documents, taking lists
// apart, so that a dump far larger than memory can be read.
package dump

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"runtime"
	"strings"

	"golang.org/x/sync/errgroup"
	"sigs.k8s.io/yaml"

	"github.com/stretcher/stretcher/lib/internal/command/text"
)

const (
	bufferSize = 1 << 16
	batchSize  = 128
)

var errTruncated = errors.New("it ends in the middle of a document")

// piece is the text of one object.
type piece struct {
	text []byte
	line int
	yaml bool
	kind string // of the items, if their list names it
}

// Decoder turns an object's JSON into a value. listKind is Pod for the items of
// a PodList, which carry no kind themselves. It is called concurrently.
type Decoder[T any] func(object []byte, listKind string) (T, error)

type batch[T any] struct {
	values []T
	err    error
}

// Read decodes the objects in parallel, and gives them to use in their order.
func Read[T any](in io.Reader, decode Decoder[T], use func(T) error) error {
	group, ctx := errgroup.WithContext(context.Background())
	results := make(chan chan batch[T], runtime.GOMAXPROCS(0))
	group.Go(func() error {
		defer close(results)
		var pieces []piece
		flush := func() error {
			full, done := pieces, make(chan batch[T], 1)
			pieces = nil
			select {
			case results <- done:
				go func() { done <- decodeAll(full, decode) }()
				return nil
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		err := split(in, func(p piece) error {
			pieces = append(pieces, p)
			if len(pieces) < batchSize {
				return nil
			}
			return flush()
		})
		if err != nil {
			return err
		}
		return flush()
	})
	group.Go(func() error {
		for done := range results {
			b := <-done
			if b.err != nil {
				return b.err
			}
			for _, value := range b.values {
				if err := use(value); err != nil {
					return err
				}
			}
		}
		return nil
	})
	return group.Wait()
}

func decodeAll[T any](pieces []piece, decode Decoder[T]) (b batch[T]) {
	for _, p := range pieces {
		var value T
		object, err := p.json()
		if err == nil {
			value, err = decode(object, p.kind)
		}
		if err != nil {
			return batch[T]{err: fmt.Errorf("object at line %d: %w", p.line, err)}
		}
		b.values = append(b.values, value)
	}
	return b
}

func (p piece) json() ([]byte, error) {
	if p.yaml {
		return yaml.YAMLToJSON(p.text)
	}
	return p.text, nil
}

// split calls emit for each object. The first character decides between JSON and YAML.
func split(in io.Reader, emit func(piece) error) error {
	r := bufio.NewReaderSize(text.NewReader(in), bufferSize)
	start, err := r.Peek(bufferSize)
	if err != nil && err != io.EOF {
		return err
	}
	start = bytes.TrimSpace(start)
	switch {
	case len(start) == 0 && err != nil:
		return errors.New("it is empty")
	case len(start) > 0 && (start[0] == '{' || start[0] == '['):
		return splitJSON(r, emit)
	}
	return splitYAML(r, emit)
}

// envelope is the fields of a list other than its items.
type envelope struct {
	Kind     string `json:"kind"`
	Metadata struct {
		Continue string `json:"continue"`
	} `json:"metadata"`
}

// itemKind returns the kind of a list's items (Pod for a PodList) from the text before them, or "".
func itemKind(head []byte) string {
	var e envelope
	if json.Unmarshal(head, &e) != nil {
		return ""
	}
	return strings.TrimSuffix(e.Kind, "List")
}

func (e envelope) check() error {
	if e.Metadata.Continue != "" {
		return errors.New("it is only one page of a longer list")
	}
	return nil
}

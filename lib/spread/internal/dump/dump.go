// Package dump streams the objects of JSON or YAML documents, taking lists
// apart, so that a dump far larger than memory can be read.
package dump

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"runtime"
	"strings"

	"golang.org/x/sync/errgroup"
	"sigs.k8s.io/yaml"
)

const (
	bufferSize = 1 << 16
	batchSize  = 128
)

var errTruncated = errors.New("it ends in the middle of a document")

// ErrNoKind is a Decoder's error for an object that it cannot read without a kind. If the
// object's list names the kind after its items, the Decoder is called again.
var ErrNoKind = errors.New("it is neither a Kubernetes object with a kind nor a Consul service instance")

// piece is the text of one object.
type piece struct {
	text []byte
	line int
	yaml bool
	kind string // of the items, if their list names it

	early   bool // an item whose list has not given its kind yet
	listEnd bool // no object, but the end of a list, with the kind of its items
}

// Decoder turns an object's JSON into a value. listKind is Pod for the items of
// a PodList, which carry no kind themselves. It is called concurrently.
type Decoder[T any] func(object []byte, listKind string) (T, error)

type batch[T any] struct {
	values []T
	held   []piece // items that wait for their kind, and the ends of lists
	err    error
}

// Read decodes the objects in parallel, and gives them to use in their order, except that items
// which wait for their kind come late. The notes tell the user what was left out.
func Read[T any](in io.Reader, decode Decoder[T], use func(T) error) (notes []string, err error) {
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
		var err error
		notes, err = split(in, func(p piece) error {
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
		var waiting []piece
		for done := range results {
			b := <-done
			if err := b.deliver(use); err != nil {
				return err
			}
			for _, p := range b.held {
				if !p.listEnd {
					waiting = append(waiting, p)
					continue
				}
				for _, item := range waiting {
					item.kind, item.early = p.kind, false
					if err := decodeAll([]piece{item}, decode).deliver(use); err != nil {
						return err
					}
				}
				waiting = nil
			}
		}
		return nil
	})
	err = group.Wait()
	return notes, err
}

func (b batch[T]) deliver(use func(T) error) error {
	for _, value := range b.values {
		if err := use(value); err != nil {
			return err
		}
	}
	return b.err
}

func decodeAll[T any](pieces []piece, decode Decoder[T]) (b batch[T]) {
	for _, p := range pieces {
		if p.listEnd {
			b.held = append(b.held, p)
			continue
		}
		var value T
		object, err := p.json()
		if err == nil {
			value, err = decode(object, p.kind)
		}
		if p.early && errors.Is(err, ErrNoKind) {
			b.held = append(b.held, piece{text: object, line: p.line})
			continue
		}
		if err != nil {
			return batch[T]{err: fmt.Errorf("object at line %d: %w", p.line, err)}
		}
		b.values = append(b.values, value)
	}
	return b
}

func (p piece) json() ([]byte, error) {
	if !p.yaml {
		return p.text, nil
	}
	if err := checkAliases(p.text); err != nil {
		return nil, err
	}
	return yaml.YAMLToJSON(p.text)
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

// end checks that the list is whole, and emits its end.
func (e envelope) end(emit func(piece) error) error {
	if e.Metadata.Continue != "" {
		return errors.New("it is only one page of a longer list")
	}
	return emit(piece{listEnd: true, kind: strings.TrimSuffix(e.Kind, "List")})
}

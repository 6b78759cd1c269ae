package store

import (
	"context"
	"time"

	"github.com/stretcher/stretcher/lib/internal/store/backend"
)

const (
	// Below splitFrom, opening more connections costs about what they save.
	splitFrom = 16 << 20
	// Small pieces keep the connections close together, so that hashing can follow.
	minPiece, maxPiece = 1 << 20, 8 << 20
	// maxPieces makes the pieces of a huge object longer, and keeps their list short.
	maxPieces = 1 << 14
	// splitTimeout bounds the wait for a server that answers one request at a time.
	splitTimeout = 5 * time.Second
)

// split divides an object into pieces for parallel download, or returns nil if the reply
// for the whole object should be read to its end. That reply serves as the first piece.
// The request for the second tests whether ranges work, so a refusal loses nothing.
func split(ctx context.Context, object backend.Object, whole *backend.Part, connections int) []piece {
	if connections < 2 || whole.Ranged || !whole.Parallel || whole.Version == "" || whole.Size < splitFrom {
		return nil
	}
	pieces := divide(whole.Size, int64(connections))

	ctx, cancel := context.WithCancel(ctx)
	timer := time.AfterFunc(splitTimeout, cancel)
	second, err := object.Open(ctx,
		backend.Range{Offset: pieces[1].offset, Length: pieces[1].length, Version: whole.Version})
	inTime := timer.Stop()
	if err != nil {
		cancel()
		return nil
	}
	inner := second.Body
	second.Body = backend.Body(inner.Read, func() error {
		defer cancel()
		return inner.Close()
	})
	if !inTime || !second.Ranged || second.Size != whole.Size {
		_ = second.Body.Close()
		return nil
	}
	pieces[0].opened, pieces[1].opened = whole.Body, second.Body
	return pieces
}

// divide gives each connection the same number of equal pieces, so that they end together.
func divide(size, connections int64) []piece {
	rounds := min((size-1)/(connections*maxPiece)+1, max(maxPieces/connections, 1))
	length := max((size-1)/(connections*rounds)+1, minPiece)
	var pieces []piece
	for offset := int64(0); offset < size; offset += length {
		pieces = append(pieces, piece{offset: offset, length: min(length, size-offset)})
	}
	return pieces
}

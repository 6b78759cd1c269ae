package board

import (
	"context"
	"strings"

	"github.com/stretcher/stretcher/lib/internal/fleet"
)

// FindApp returns the name of an app whose current announcement matches, or "".
// It sees only the apps that the token may list and read.
func FindApp(ctx context.Context, b fleet.Board, match func(*fleet.Announcement) bool) (string, error) {
	folders, err := b.Folders(ctx, Prefix)
	if err != nil {
		return "", err
	}
	for _, folder := range folders {
		name := strings.TrimSuffix(strings.TrimPrefix(folder, Prefix), "/")
		if folder == ServicePrefix {
			continue
		}
		if an, err := (App{Name: name, Board: b}).Announcement(ctx); err == nil && an != nil && match(an) {
			return name, nil
		}
	}
	return "", context.Cause(ctx)
}

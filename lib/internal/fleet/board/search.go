package board

import (
	"context"
	"strings"

	"github.com/stretcher/stretcher/lib/internal/fleet"
)

// Apps returns the names of the apps that the token may list.
func Apps(ctx context.Context, b fleet.Board) ([]string, error) {
	folders, err := b.Folders(ctx, Prefix)
	var names []string
	for _, folder := range folders {
		if folder != ServicePrefix {
			names = append(names, strings.TrimSuffix(strings.TrimPrefix(folder, Prefix), "/"))
		}
	}
	return names, err
}

// FindApp returns the name of an app whose current announcement matches, or "".
// It sees only the apps that the token may list and read.
func FindApp(ctx context.Context, b fleet.Board, match func(*fleet.Announcement) bool) (string, error) {
	names, err := Apps(ctx, b)
	if err != nil {
		return "", err
	}
	for _, name := range names {
		if an, err := (App{Name: name, Board: b}).Announcement(ctx); err == nil && an != nil && match(an) {
			return name, nil
		}
	}
	return "", context.Cause(ctx)
}

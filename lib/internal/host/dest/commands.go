package dest

import (
	"context"
	"errors"

	"github.com/stretcher/stretcher/lib/internal/host/state"
	"github.com/stretcher/stretcher/lib/internal/host/tree"
)

// commandsOnly is the Dest of a manifest that has no archive. It has nothing to do.
type commandsOnly struct{}

func (commandsOnly) Stage(context.Context, Request) error                  { return nil }
func (commandsOnly) Recheck(context.Context, bool) error                   { return nil }
func (commandsOnly) Commit() (tree.Report, error)                          { return tree.Report{}, nil }
func (commandsOnly) Finish(bool)                                           {}
func (commandsOnly) Plan(context.Context, Request) (tree.Report, error)    { return tree.Report{}, nil }
func (commandsOnly) Compare(context.Context, Request) (tree.Report, error) { return tree.Report{}, nil }
func (commandsOnly) Preview(context.Context) (tree.Report, error)          { return tree.Report{}, nil }
func (commandsOnly) Unpacked(context.Context) (string, error)              { return "", nil }
func (commandsOnly) Close()                                                {}
func (commandsOnly) HasFiles() bool                                        { return true }
func (commandsOnly) Staged() Dir                                           { return Dir{} }
func (commandsOnly) Live() Dir                                             { return Dir{} }
func (commandsOnly) Protects() []string                                    { return nil }

func (commandsOnly) Restore(context.Context, state.Deploy) (Restoration, error) {
	return Restoration{}, errors.New("a manifest with only commands has no files to restore")
}

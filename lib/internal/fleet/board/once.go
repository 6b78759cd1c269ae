package board

import "github.com/stretcher/stretcher/lib/internal/fleet"

func readOnce(fleet.Entry) (fleet.OnceRuns, error) { return fleet.OnceRuns{}, nil }

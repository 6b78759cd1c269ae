// Package fleet has the types and the rules of an app's fleet. The rules are pure
// functions of a View, so the hosts, st-push and st-status cannot disagree:
//
//	View.Outcome    whether a release is running, complete, failed or halted, and why
//	View.Decide     which waiting hosts may have a slot now
//
// The fleet reaches the outside through three interfaces: Board, Registry and Agent.
// Package consul implements them, and package fleettest fakes them. Package board
// keeps an app's documents on a Board, and package rollout is one host's part.
package fleet

import (
	"errors"
)

// Cluster is all that a host needs to take part in a fleet.
type Cluster interface {
	Board
	Registry
	Agent
}

// ErrDenied reports a request that the token does not allow.
var ErrDenied = errors.New("permission denied")

// Package simulation has only tests. They run the code of packages fleet, board and rollout
// on a fleettest.World, in simulated time, under faults that a seed chooses.
//
// The judge is what really happens on the simulated hosts, never what they report.
// A failure prints its seed and its trace, and this command repeats it exactly:
//
//	go test ./lib/internal/fleet/simulation -seed N
package simulation

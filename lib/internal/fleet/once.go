package fleet

// OnceRuns are the runs of an app's once hooks.
type OnceRuns struct{}

// onceHalt says why a once hook of the announced release bars every host from going on, or returns "".
func (v *View) onceHalt() string { return "" }

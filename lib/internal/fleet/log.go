package fleet

// Log says who did what to an app.
type Log struct{}

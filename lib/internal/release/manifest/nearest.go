package manifest

// Nearest returns the known name, such as that of an app or a host, that name is a likely misspelling of, or "".
func Nearest(name string, known []string) string { return nearest(name, known) }

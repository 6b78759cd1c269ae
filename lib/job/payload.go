package job

import "strings"

// pausedMark comes before the URL of a paused release. A host that knows no pause refuses the whole as no URL.
const pausedMark = "paused "

// Payload returns the text of a key or an event that announces a manifest.
func Payload(url string, paused bool) string {
	if paused {
		return pausedMark + url
	}
	return url
}

// ParsePayload undoes Payload.
func ParsePayload(text string) (url string, paused bool) {
	return strings.CutPrefix(strings.TrimSpace(text), pausedMark)
}

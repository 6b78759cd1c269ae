package store

import (
	"bytes"
	"cmp"
	"fmt"
	"net/http"
	"strings"

	"github.com/stretcher/stretcher/lib/internal/command/hint"
	"github.com/stretcher/stretcher/lib/internal/store/backend"
)

// sniffLength is one tar header, which always holds a NUL.
const sniffLength = 512

// checkNotPage refuses a web page that a server sent in place of the object. The
// content type alone cannot tell: servers also call YAML and archives text/html.
func checkNotPage(reply *backend.Part, head []byte) error {
	head = bytes.TrimSpace(bytes.TrimPrefix(head, []byte("\ufeff")))
	markup := bytes.HasPrefix(head, []byte("<")) && !bytes.HasPrefix(head, []byte("<<")) && bytes.IndexByte(head, 0) < 0
	html := strings.Contains(strings.ToLower(reply.ContentType)+http.DetectContentType(head), "html")
	if reply.Status == "" || !markup || !html {
		return nil
	}
	contentType := cmp.Or(reply.ContentType, "no content type")
	return hint.With(fmt.Errorf("got an HTML page instead of the file (%s, %s)", reply.Status, contentType),
		"a login page, a proxy or an error page answered; check the URL and its credentials")
}

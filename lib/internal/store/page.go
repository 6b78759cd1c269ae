package store

import (
	"bytes"
	"cmp"
	"fmt"
	"net/http"
	"strings"

	"github.com/stretcher/stretcher/lib/internal/command/hint"
)

// sniffLength is one tar header, which always holds a NUL.
const sniffLength = 512

// checkNotPage refuses a web page that a server sent in place of the object. The
// content type alone cannot tell: servers also call YAML and archives text/html.
func checkNotPage(reply *Part, head []byte) error {
	head = bytes.TrimSpace(bytes.TrimPrefix(head, []byte("\ufeff")))
	markup := bytes.HasPrefix(head, []byte("<")) && !bytes.HasPrefix(head, []byte("<<")) && bytes.IndexByte(head, 0) < 0
	if reply.Status == "" || !markup || !strings.Contains(strings.ToLower(reply.ContentType)+http.DetectContentType(head), "html") {
		return nil
	}
	return hint.With(fmt.Errorf("got an HTML page instead of the file (%s, %s)", reply.Status, cmp.Or(reply.ContentType, "no content type")),
		"a login page, a proxy or an error page answered; check the URL and its credentials")
}

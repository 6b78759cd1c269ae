package push

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/stretcher/stretcher/lib/internal/command/logging"
	"github.com/stretcher/stretcher/lib/internal/command/record"
	"github.com/stretcher/stretcher/lib/internal/operator"
	"github.com/stretcher/stretcher/lib/internal/release/manifest"
	"github.com/stretcher/stretcher/lib/internal/store"
	"github.com/stretcher/stretcher/lib/job"
)

// pushTo uploads an archive and latest.yml to a bucket that answers each read of them with a fixed status.
func pushTo(t *testing.T, archiveStatus, latestStatus int) (archiveUploads int32, err error) {
	var uploads atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		switch isLatest := path.Base(r.URL.Path) == manifest.LatestName; {
		case r.Method == http.MethodPut && !isLatest:
			uploads.Add(1)
		case r.Method == http.MethodPut:
		case isLatest:
			w.WriteHeader(latestStatus)
		default:
			w.WriteHeader(archiveStatus)
		}
	}))
	defer server.Close()
	for name, value := range map[string]string{
		"AWS_ENDPOINT_URL": server.URL, "AWS_REGION": "us-east-1", "AWS_EC2_METADATA_DISABLED": "true",
		"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test",
	} {
		t.Setenv(name, value)
	}
	packed, content := filepath.Join(t.TempDir(), "packed"), []byte("packed")
	if err := os.WriteFile(packed, content, 0o600); err != nil {
		t.Fatal(err)
	}
	log := logging.New(io.Discard, "test", "text")
	client, err := store.New(store.Config{}, log)
	if err != nil {
		t.Fatal(err)
	}
	rec := record.NewRecord()
	rec.Release = manifest.Release(content)
	rec.Uploads = []job.Upload{
		{Kind: job.UploadArchive, Path: packed, URL: "s3://releases/web/a.tar.gz"},
		{Kind: job.UploadLatest, Path: packed, URL: "s3://releases/web/" + manifest.LatestName},
	}
	ps := &pusher{Operator: operator.New(operator.Settings{}, client, log, nil, rec), client: client}
	err = ps.uploadAndConfirm(t.Context())
	return uploads.Load(), err
}

func TestOnlyAFileThatStaysMissingFailsAPush(t *testing.T) {
	for name, c := range map[string]struct {
		archive, latest int
		uploads         int32
		fails           bool
	}{
		"all can be read":             {http.StatusOK, http.StatusOK, 1, false},
		"nothing may be read":         {http.StatusForbidden, http.StatusForbidden, 1, false},
		"only latest.yml may be read": {http.StatusForbidden, http.StatusOK, 2, false},
		"the archive never stays":     {http.StatusNotFound, http.StatusOK, 1 + maxRepairs, true},
	} {
		t.Run(name, func(t *testing.T) {
			if uploads, err := pushTo(t, c.archive, c.latest); uploads != c.uploads || (err != nil) != c.fails {
				t.Fatalf("got %d uploads and %v", uploads, err)
			}
		})
	}
}

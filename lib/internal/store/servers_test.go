package store

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
)

// TestMain makes sure that no SDK default reaches beyond loopback.
func TestMain(m *testing.M) {
	for _, pair := range os.Environ() {
		name, _, _ := strings.Cut(pair, "=")
		if strings.HasPrefix(name, "AWS_") || strings.HasPrefix(name, "GOOGLE_") ||
			strings.HasSuffix(strings.ToUpper(name), "_PROXY") {
			_ = os.Unsetenv(name)
		}
	}
	for name, value := range map[string]string{
		"AWS_EC2_METADATA_DISABLED": "true", "AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test-secret",
		"AWS_CONFIG_FILE": os.DevNull, "AWS_SHARED_CREDENTIALS_FILE": os.DevNull,
		"AWS_ENDPOINT_URL": "http://127.0.0.1:1", "STORAGE_EMULATOR_HOST": "127.0.0.1:1",
		"GCE_METADATA_HOST": "127.0.0.1:1",
	} {
		_ = os.Setenv(name, value)
	}
	os.Exit(m.Run())
}

// store is a backend under test.
type store struct {
	server string // its base URL, or "" for files
	// prefix returns what goes before a key in a URL, for a client that reaches the server at base.
	prefix func(t *testing.T, base string) string
	put    func(t *testing.T, key string, data []byte, encoding string)
	// pinned stores two versions of a key and returns the query that names the first, or is nil.
	pinned func(t *testing.T, first, second []byte) (key, query string)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func startFiles(t *testing.T) store {
	dir, clock := t.TempDir(), time.Now().Add(-time.Hour)
	return store{
		prefix: func(*testing.T, string) string { return "file://" + dir + "/" },
		put: func(t *testing.T, key string, data []byte, _ string) {
			path := filepath.Join(dir, key)
			clock = clock.Add(time.Second)
			must(t, os.MkdirAll(filepath.Dir(path), 0o700))
			must(t, os.WriteFile(path, data, 0o600))
			must(t, os.Chtimes(path, clock, clock))
		},
	}
}

func startHTTP(t *testing.T) store {
	s := startFiles(t)
	dir := strings.TrimPrefix(s.prefix(t, ""), "file://")
	s.server = serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodPut {
			http.FileServer(http.Dir(dir)).ServeHTTP(w, r)
		} else if data, err := io.ReadAll(r.Body); err == nil {
			s.put(t, r.URL.Path, data, "")
		}
	})
	s.prefix = func(_ *testing.T, base string) string { return base + "/" }
	return s
}

func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func startS3(t *testing.T) store {
	dir, err := os.MkdirTemp("", "weed") // short, for the sockets in it
	must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	must(t, os.WriteFile(dir+"/s3.json", []byte(`{"identities":[{"name":"test",
		"actions":["Admin","Read","Write","List"],
		"credentials":[{"accessKey":"test","secretKey":"test-secret"}]}]}`), 0o600))
	args := strings.Fields(strings.ReplaceAll(`-logdir=DIR server -dir=DIR -ip=127.0.0.1 -ip.bind=127.0.0.1
		-master.telemetry=false -master.peers=none -master.volumeSizeLimitMB=64 -volume.max=30 -volume.preStopSeconds=0
		-filer -filer.localSocket=DIR/f.sock
		-s3 -s3.port.iceberg=0 -s3.localSocket=DIR/s.sock -s3.config=DIR/s3.json`, "DIR", dir))
	ports := freePorts(t, 8)
	for i, part := range []string{"s3", "master", "volume", "filer"} {
		args = append(args, fmt.Sprintf("-%s.port=%d", part, ports[2*i]),
			fmt.Sprintf("-%s.port.grpc=%d", part, ports[2*i+1]))
	}
	server := fmt.Sprintf("http://127.0.0.1:%d", ports[0])
	api := s3.New(s3.Options{
		Region: "us-east-1", BaseEndpoint: &server, UsePathStyle: true, Retryer: aws.NopRetryer{},
		Credentials: credentials.NewStaticCredentialsProvider("test", "test-secret", ""),
	})
	ctx, bucket := context.Background(), aws.String("releases")
	put := func(key string, data []byte, encoding string) (*s3.PutObjectOutput, error) {
		input := &s3.PutObjectInput{Bucket: bucket, Key: &key, Body: bytes.NewReader(data)}
		if encoding != "" {
			input.ContentEncoding = &encoding
		}
		return api.PutObject(ctx, input)
	}
	startTool(t, "weed", args, func() error {
		_, _ = api.CreateBucket(ctx, &s3.CreateBucketInput{Bucket: bucket})
		_, err := put("ready", noise(1, 10_000), "")
		return err
	})
	return store{
		server: server,
		prefix: func(t *testing.T, base string) string {
			t.Setenv("AWS_ENDPOINT_URL", base)
			return "s3://releases/"
		},
		put: func(t *testing.T, key string, data []byte, encoding string) {
			_, err := put(key, data, encoding)
			must(t, err)
		},
		pinned: func(t *testing.T, first, second []byte) (string, string) {
			_, err := api.PutBucketVersioning(ctx, &s3.PutBucketVersioningInput{
				Bucket:                  bucket,
				VersioningConfiguration: &types.VersioningConfiguration{Status: types.BucketVersioningStatusEnabled},
			})
			must(t, err)
			out, err := put("versioned", first, "")
			must(t, err)
			_, err = put("versioned", second, "")
			must(t, err)
			return "versioned", "?versionId=" + aws.ToString(out.VersionId)
		},
	}
}

func startGCS(t *testing.T) store {
	port := fmt.Sprint(freePorts(t, 1)[0])
	server := "http://127.0.0.1:" + port
	post := func(path, contentType string, data []byte) error {
		resp, err := http.Post(server+path, contentType, bytes.NewReader(data))
		if err != nil {
			return err
		}
		defer func() { _ = resp.Body.Close() }()
		if reply, _ := io.ReadAll(resp.Body); resp.StatusCode != http.StatusOK {
			return fmt.Errorf("%s: %s", resp.Status, reply)
		}
		return nil
	}
	args := []string{"-scheme=http", "-host=127.0.0.1", "-port=" + port, "-backend=memory"}
	startTool(t, "fake-gcs-server", args, func() error {
		return post("/storage/v1/b", "application/json", []byte(`{"name":"releases","versioning":{"enabled":true}}`))
	})
	put := func(t *testing.T, key string, data []byte, encoding string) {
		query := url.Values{"uploadType": {"media"}, "name": {key}, "contentEncoding": {encoding}}
		must(t, post("/upload/storage/v1/b/releases/o?"+query.Encode(), "application/octet-stream", data))
	}
	return store{
		server: server,
		prefix: func(t *testing.T, base string) string {
			t.Setenv("STORAGE_EMULATOR_HOST", base)
			return "gs://releases/"
		},
		put: put,
		pinned: func(t *testing.T, first, second []byte) (string, string) {
			put(t, "versioned", first, "")
			resp, err := http.Get(server + "/download/storage/v1/b/releases/o/versioned?alt=media")
			must(t, err)
			must(t, resp.Body.Close())
			put(t, "versioned", second, "")
			return "versioned", "?generation=" + resp.Header.Get("X-Goog-Generation")
		},
	}
}

// startTool runs a server until the test ends, and waits for ready to succeed.
func startTool(t *testing.T, name string, args []string, ready func() error) {
	path, err := exec.LookPath(filepath.Join("../../../.tools/bin", name))
	if err != nil {
		path, err = exec.LookPath(name)
	}
	if err != nil && os.Getenv("CI") == "true" {
		t.Fatalf("%s is not installed", name)
	} else if err != nil {
		fmt.Fprintf(os.Stderr, "*** SKIPPED %s: %s is not installed ***\n", t.Name(), name)
		t.Skipf("%s is not installed; run tests/lib/install-tools", name)
	}
	var output bytes.Buffer
	cmd := exec.Command(path, args...)
	cmd.Stdout, cmd.Stderr = &output, &output
	must(t, cmd.Start())
	stop := func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	}
	t.Cleanup(stop)
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(100 * time.Millisecond) {
		err := ready()
		if err == nil {
			return
		} else if time.Now().After(deadline) {
			stop()
			t.Fatalf("%s did not start: %v\n%s", name, err, &output)
		}
	}
}

// freePorts picks from below the ephemeral range, and below that of the shell tests.
func freePorts(t *testing.T, n int) []int {
	var ports []int
	for _, offset := range rand.Perm(5000) {
		listener, err := net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", 15000+offset))
		if err != nil {
			continue
		}
		must(t, listener.Close())
		ports = append(ports, 15000+offset)
		if len(ports) == n {
			return ports
		}
	}
	t.Fatal("no free ports")
	return nil
}

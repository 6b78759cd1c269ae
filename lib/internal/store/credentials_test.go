package store

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func echoHeaders(w http.ResponseWriter, r *http.Request) {
	_, _ = fmt.Fprintf(w, "%s|%s|%s", r.Header.Get("X-Token"), r.Header.Get("Authorization"), r.Header.Get("Referer"))
}

func TestCredentialsStayWithTheirServer(t *testing.T) {
	redirector := func(w http.ResponseWriter, r *http.Request) {
		if to := r.URL.Query().Get("to"); to != "" {
			http.Redirect(w, r, to, http.StatusFound)
		} else {
			echoHeaders(w, r)
		}
	}
	home, other := serve(t, redirector), serve(t, redirector)
	client, _ := newClient(t, Config{Header: []string{"x-token:  a:b "}})
	for to, want := range map[string]string{
		"": "a:b|Basic dTpw|", "/next": "a:b|Basic dTpw|", home + "/next": "a:b|Basic dTpw|",
		other: "||", other + "/?to=/next": "||", other + "/?to=" + home: "||",
	} {
		got, err := client.ReadAll(t.Context(), strings.Replace(home, "//", "//u:p@", 1)+"/?to="+url.QueryEscape(to),
			100)
		if string(got) != want {
			t.Errorf("redirect to %q: the server saw %q, want %q (%v)", to, got, want, err)
		}
	}
}

func TestSecretsStayOutOfErrors(t *testing.T) {
	for want, base := range map[string]string{
		"connection refused":   "http://127.0.0.1:1",
		"malformed URL":        "http://127.0.0.1:port",
		"HTTP 403":             serve(t, reply(403, []byte("SECRET"))),
		"too many redirects":   serve(t, reply(302, nil, "Location", "/again?SECRET")),
		"redirected to":        serve(t, reply(302, nil, "Location", "/%zz?SECRET")),
		"other than an http(s": serve(t, reply(302, nil, "Location", "file:///SECRET")),
	} {
		client, log := newClient(t, Config{})
		_, err := client.ReadAll(t.Context(), strings.Replace(base, "//", "//user:SECRET@", 1)+"/a b?sig=SECRET", 100)
		wantError(t, err, want)
		if text := err.Error() + log.String(); strings.Contains(text, "SECRET") {
			t.Errorf("leaked: %s", text)
		}
	}
	for _, header := range []string{"Bearer SECRET", "A B: SECRET", ": SECRET", "A: SECRET\nB: c", "range: SECRET"} {
		if _, err := New(Config{Header: []string{header}}, nil); err == nil || strings.Contains(err.Error(), "SECRET") {
			t.Errorf("header %q: %v", header, err)
		}
	}
}

func TestUntrustedCertificateFailsAtOnce(t *testing.T) {
	server := httptest.NewUnstartedServer(reply(200, nil))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	client, log := newClient(t, Config{})
	_, err := client.ReadAll(t.Context(), server.URL, 100)
	wantError(t, err, "certificate")
	if log.Len() > 0 {
		t.Errorf("retried: %s", log)
	}
}

func TestS3FollowsABucketToItsRegion(t *testing.T) {
	for _, status := range []int{301, 400} {
		base, requests := script(t, func(w http.ResponseWriter, r *http.Request) {
			if strings.Contains(r.Header.Get("Authorization"), "/eu-west-3/s3/") {
				reply(200, []byte(r.URL.EscapedPath()))(w, r)
			} else {
				reply(status, nil, "X-Amz-Bucket-Region", "eu-west-3")(w, r)
			}
		})
		t.Setenv("AWS_ENDPOINT_URL", strings.Replace(base, "127.0.0.1", "localhost", 1))
		client, _ := newClient(t, Config{S3PathStyle: true})
		for range 2 {
			if got, err := client.ReadAll(t.Context(), "s3://bucket//a//../100%",
				100); string(got) != "/bucket//a//../100%25" {
				t.Fatalf("got %q, %v", got, err)
			}
		}
		if requests.Load() != 3 {
			t.Errorf("%d requests: the region was not remembered", requests.Load())
		}
	}
}

func TestS3CredentialChain(t *testing.T) {
	t.Setenv("AWS_ENDPOINT_URL", serve(t, echoHeaders))
	t.Setenv("AWS_ACCESS_KEY_ID", "")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "")
	t.Setenv("AWS_DEFAULT_REGION", "ap-northeast-1")
	read := func() (string, error) {
		client, _ := newClient(t, Config{})
		got, err := client.ReadAll(t.Context(), "s3://bucket/key", 1000)
		return string(got), err
	}
	_, err := read()
	wantError(t, err, "find AWS credentials")

	t.Setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", serve(t, reply(404, nil)))
	_, err = read()
	if err == nil || errors.Is(err, ErrNotFound) {
		t.Errorf("a 404 from the credential service gave %v", err)
	}

	path := filepath.Join(t.TempDir(), "credentials")
	must(t, os.WriteFile(path, []byte("[deploy]\naws_access_key_id=FROMFILE\naws_secret_access_key=x\n"), 0o600))
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", path)
	t.Setenv("AWS_PROFILE", "deploy")
	if got, err := read(); !strings.Contains(got, "Credential=FROMFILE/") ||
		!strings.Contains(got, "/ap-northeast-1/") {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestGoogleKeyFile(t *testing.T) {
	tokenURL, tokens := script(t, reply(400, []byte("SECRET")), reply(503, nil),
		reply(200, []byte(`{"access_token":"granted","token_type":"Bearer","expires_in":3600}`)))
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	must(t, err)
	account, err := json.Marshal(map[string]string{
		"type": "service_account", "client_email": "deploy@example.test", "token_uri": tokenURL,
		"private_key": string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY",
			Bytes: x509.MarshalPKCS1PrivateKey(key)})),
	})
	must(t, err)
	path := filepath.Join(t.TempDir(), "key.json")
	must(t, os.WriteFile(path, account, 0o600))
	t.Setenv("GOOGLE_APPLICATION_CREDENTIALS", path)
	t.Setenv("STORAGE_EMULATOR_HOST", serve(t, echoHeaders))

	client, _ := newClient(t, Config{Header: []string{"X-Token: for http only"}})
	client.gcs.Emulated = false
	_, err = client.ReadAll(t.Context(), "gs://bucket/key", 100)
	if err == nil || err.Error() != "download gs://bucket/key: get a Google access token: HTTP 400 Bad Request" {
		t.Fatalf("got %v", err)
	}
	for range 2 {
		if got, err := client.ReadAll(t.Context(), "gs://bucket/key", 100); string(got) != "|Bearer granted|" {
			t.Fatalf("got %q, %v", got, err)
		}
	}
	if tokens.Load() != 3 {
		t.Errorf("%d token requests, want 3", tokens.Load())
	}
}

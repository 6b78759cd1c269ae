package store

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretcher/stretcher/lib/internal/command/hint"
)

func TestS3HintsAtKMS(t *testing.T) {
	for _, c := range []struct{ code, message, download, upload string }{
		{"AccessDenied", "not authorized to perform: kms:Decrypt on resource: SECRET",
			"needs kms:Decrypt on its KMS key", "needs kms:GenerateDataKey and kms:Decrypt on its KMS key"},
		{"AccessDenied", "Access Denied", "s3:GetObject and, with SSE-KMS, kms:Decrypt", "s3:PutObject"},
		{"KMS.DisabledException", "SECRET is disabled", "is enabled", "is enabled"},
	} {
		body := fmt.Appendf(nil, "<Error><Code>%s</Code><Message>%s</Message></Error>", c.code, c.message)
		t.Setenv("AWS_ENDPOINT_URL", serve(t, reply(403, body)))
		client, _ := newClient(t, Config{})
		check := func(err error, want string) {
			t.Helper()
			if !strings.Contains(hint.Of(err), want) || strings.Contains(err.Error(), "SECRET") {
				t.Errorf("%s: got %v with the hint %q, want %q", c.message, err, hint.Of(err), want)
			}
		}
		_, err := client.ReadAll(t.Context(), "s3://bucket/key", 100)
		check(err, c.download)
		check(client.Upload(t.Context(), "s3://bucket/key", fileOf(t, []byte("x")), UploadOptions{}), c.upload)
	}
}

// grantScope is a token endpoint whose token is the scope that was asked for.
func grantScope(w http.ResponseWriter, r *http.Request) {
	_, claims, _ := strings.Cut(r.FormValue("assertion"), ".")
	claims, _, _ = strings.Cut(claims, ".")
	text, _ := base64.RawURLEncoding.DecodeString(claims)
	var asked struct{ Scope string }
	_ = json.Unmarshal(text, &asked)
	_, _ = fmt.Fprintf(w, `{"access_token":%q,"token_type":"Bearer","expires_in":3600}`, asked.Scope)
}

func TestOnlyImpersonationAsksForTheWideScope(t *testing.T) {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	must(t, err)
	account := fmt.Sprintf(`{"type":"service_account","client_email":"a@example.test","token_uri":%q,"private_key":%q}`,
		serve(t, grantScope),
		pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)}))
	iam := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/allowed" && strings.HasSuffix(r.Header.Get("Authorization"), "/cloud-platform") {
			reply(200, []byte(`{"accessToken":"impersonated","expireTime":"2100-01-01T00:00:00Z"}`))(w, r)
		} else {
			reply(403, []byte("SECRET"))(w, r)
		}
	})
	impersonating := func(path string) string {
		return fmt.Sprintf(`{"type":"impersonated_service_account","service_account_impersonation_url":%q,
			"source_credentials":%s}`, iam+path, account)
	}
	t.Setenv("STORAGE_EMULATOR_HOST", serve(t, echoHeaders))
	for credentials, want := range map[string]string{
		account:                   "|Bearer https://www.googleapis.com/auth/devstorage.read_only|",
		impersonating("/allowed"): "|Bearer impersonated|",
		impersonating("/other"):   "download gs://bucket/key: get a Google access token: HTTP 403 Forbidden",
	} {
		path := filepath.Join(t.TempDir(), "key.json")
		must(t, os.WriteFile(path, []byte(credentials), 0o600))
		t.Setenv("GOOGLE_APPLICATION_CREDENTIALS", path)
		client, log := newClient(t, Config{})
		client.gcs.Emulated = false
		got, err := client.ReadAll(t.Context(), "gs://bucket/key", 100)
		if err != nil {
			got = []byte(err.Error())
		}
		if string(got) != want || log.Len() > 0 {
			t.Errorf("got %q and the log %q, want %q without a retry", got, log, want)
		}
	}
}

func TestAnUploadRemovesWhatKilledOnesLeftAndSparesLiveOnes(t *testing.T) {
	dir := t.TempDir()
	upload := func(name string, during func()) {
		client, _ := newClient(t, Config{})
		options := UploadOptions{Progress: func(sent, _ int64) {
			if sent > 0 && during != nil {
				during()
				during = nil
			}
		}}
		must(t, client.Upload(t.Context(), "file://"+dir+"/"+name, fileOf(t, []byte(name)), options))
	}
	var temps []string
	upload("outer", func() {
		temps, _ = filepath.Glob(dir + "/.upload-*")
		upload("inner", nil)
	})
	if len(temps) != 1 {
		t.Fatalf("the upload was written to %q", temps)
	}
	must(t, os.WriteFile(temps[0], []byte("as after a kill"), 0o600))
	upload("next", nil)
	if left, _ := filepath.Glob(dir + "/*"); len(left) != 3 {
		t.Errorf("the directory holds %q", left)
	}
}

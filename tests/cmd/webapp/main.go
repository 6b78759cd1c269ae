// Command webapp is a little service for tests to deploy.
//
//	webapp ADDRESS DIR
//
// At its start it reads DIR/version, and from then on answers every request with
// that text: with status 500 if it begins with "sick", else with 200.
package main

import (
	"bytes"
	"log"
	"net/http"
	"os"
	"path/filepath"
	"time"
)

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: webapp ADDRESS DIR")
	}
	version, err := os.ReadFile(filepath.Join(os.Args[2], "version"))
	if err != nil {
		log.Fatal(err)
	}
	time.AfterFunc(15*time.Minute, func() { os.Exit(0) }) // in case the test that started it was killed
	log.Fatal(http.ListenAndServe(os.Args[1], http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if bytes.HasPrefix(version, []byte("sick")) {
			w.WriteHeader(http.StatusInternalServerError)
		}
		_, _ = w.Write(version)
	})))
}

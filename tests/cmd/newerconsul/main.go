// Command newerconsul is a proxy that makes an old Consul agent reply as newer versions do.
//
//	newerconsul ADDRESS AGENT INTERVAL
//
// As from 1.11, each local check has an Interval and an empty Timeout.
// As from 1.21, an event's payload of more than 300 bytes is refused.
package main

import (
	"bytes"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"
)

func main() {
	if len(os.Args) != 4 {
		log.Fatal("usage: newerconsul ADDRESS AGENT INTERVAL")
	}
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: os.Args[2]})
	proxy.ModifyResponse = func(reply *http.Response) error { return addTimes(reply, os.Args[3]) }
	log.Fatal(http.ListenAndServe(os.Args[1], http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.URL.Path, "/v1/event/fire/") && r.ContentLength > 300 {
			http.Error(w, "the payload is too large", http.StatusRequestEntityTooLarge)
			return
		}
		r.Header.Del("Accept-Encoding") // so that the reply can be edited
		proxy.ServeHTTP(w, r)
	})))
}

func addTimes(reply *http.Response, interval string) error {
	if reply.Request.URL.Path != "/v1/agent/checks" {
		return nil
	}
	body, err := io.ReadAll(reply.Body)
	_ = reply.Body.Close()
	times := fmt.Appendf(nil, `"Interval":%q,"Timeout":"","CheckID":`, interval)
	body = bytes.ReplaceAll(body, []byte(`"CheckID":`), times)
	reply.Body = io.NopCloser(bytes.NewReader(body))
	reply.Header.Del("Content-Length")
	return err
}

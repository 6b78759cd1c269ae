// Command healthapp answers health checks on a Unix socket, or over TLS with a certificate that no host trusts.
//
//	healthapp unix PATH
//	healthapp tls ADDRESS
//
// It passes /up, redirects /go?to=URL, and prints each request.
package main

import (
	"fmt"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"time"
)

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: healthapp unix PATH | healthapp tls ADDRESS")
	}
	server := &httptest.Server{Config: &http.Server{Handler: http.HandlerFunc(answer)}}
	network, start := "unix", server.Start
	if os.Args[1] == "tls" {
		network, start = "tcp", server.StartTLS
	}
	listener, err := net.Listen(network, os.Args[2])
	if err != nil {
		log.Fatal(err)
	}
	server.Listener = listener
	start()
	fmt.Println("listening")
	time.Sleep(15 * time.Minute) // not for ever, in case the test that started it was killed
}

func answer(w http.ResponseWriter, r *http.Request) {
	fmt.Printf("%s%s with token %q\n", r.Host, r.URL.Path, r.Header.Get("X-Token"))
	switch r.URL.Path {
	case "/up":
	case "/go":
		http.Redirect(w, r, r.FormValue("to"), http.StatusFound)
	default:
		http.NotFound(w, r)
	}
}

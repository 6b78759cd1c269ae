package main

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"

	"golang.org/x/time/rate"
)

const (
	connectionRate = 25e6 // bytes a second
	pacedWrite     = 64 << 10
)

// ranges times st-verify against a server that limits each connection's rate, as object stores do.
func (b *bench) ranges() {
	archive := string(b.workload("tree")[0]) + ".tar.gz"
	server := httptest.NewUnstartedServer(http.FileServer(http.Dir(b.work)))
	server.Listener = pacedListener{server.Listener}
	server.Start()
	defer server.Close()

	sum := b.shell(`openssl dgst -sha256 -r %s | cut -d' ' -f1`, archive)
	manifest := fmt.Sprintf("src: %s/%s\nchecksum: %s\ndest: %s/dest\n", server.URL, archive, sum, b.work)
	check(os.WriteFile(filepath.Join(b.work, "ranges.yml"), []byte(manifest), 0o644))
	download := func(flags string) usage {
		b.shell("rm -rf cache")
		u := b.measure("st-verify " + flags + " <ranges.yml")
		b.shell("cmp %s cache/*/archives/%s", archive, sum)
		return u
	}
	var one, many samples
	for range min(b.rounds, 3) {
		one, many = append(one, download("--connections 1")), append(many, download(""))
	}
	b.shell("rm -rf cache ranges.yml")

	size := must(os.Stat(filepath.Join(b.work, archive))).Size()
	header("Download", "One connection", "Default", "Ratio", "Target", "Peak memory")
	row(fmt.Sprintf("tree (%.0f MB), %.0f MB/s for each connection", float64(size)/1e6, connectionRate/1e6),
		fmt.Sprintf("%.3f s", one.seconds()), fmt.Sprintf("%.3f s", many.seconds()),
		fmt.Sprintf("%.1fx", many.speedup(one)),
		b.target(many.speedup(one) >= 3, "parallel ranges", "3x"),
		b.target(many.peak() < 64, "parallel ranges, memory", fmt.Sprintf("%.0f MiB", many.peak())))
}

// pacedListener limits what each of its connections sends.
type pacedListener struct{ net.Listener }

func (l pacedListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return pacedConn{conn, rate.NewLimiter(connectionRate, 2*pacedWrite)}, nil
}

type pacedConn struct {
	net.Conn
	limiter *rate.Limiter
}

func (c pacedConn) Write(p []byte) (sent int, err error) {
	for sent < len(p) && err == nil {
		n := min(len(p)-sent, pacedWrite)
		err = c.limiter.WaitN(context.Background(), n)
		if err == nil {
			n, err = c.Conn.Write(p[sent : sent+n])
			sent += n
		}
	}
	return sent, err
}

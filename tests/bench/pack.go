package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// packing is what was measured of one workload's second release, with the first as its base.
type packing struct {
	plain, stored, downloaded float64 // bytes
	tar, pack, base, ours     samples
}

// packs measures st-pack, and the deploy of what it makes to a host that has the release before.
func (b *bench) packs() {
	server := httptest.NewServer(http.FileServer(http.Dir(b.work)))
	defer server.Close()
	header("Packed release, previous one cached", "Baseline", "stretcher", "Ratio", "Target")
	for _, name := range []string{"tree", "blob"} {
		if !strings.Contains(name, os.Getenv("ONLY")) {
			continue
		}
		p := b.packing(name, server.URL)
		report := func(what, base, ours, ratio string, met bool, target string) {
			what = name + ": " + what
			if name != "tree" {
				met, target = true, "none"
			}
			row(what, base, ours, ratio, b.target(met, what, target))
		}
		megabytes := func(bytes float64) string { return fmt.Sprintf("%.2f MB", bytes/1e6) }
		timed := func(what string, base, ours samples, least float64) {
			report(what, fmt.Sprintf("%.3f s", base.seconds()), fmt.Sprintf("%.3f s", ours.seconds()),
				fmt.Sprintf("%.1fx", ours.speedup(base)), ours.speedup(base) >= least, fmt.Sprintf("%gx", least))
		}
		saving, growth := p.plain/p.downloaded, 100*(p.stored/p.plain-1)
		report("bytes downloaded, index included", megabytes(p.plain), megabytes(p.downloaded),
			fmt.Sprintf("%.1fx", saving), saving >= 20, "20x")
		report("archive and index, against `tar czf`", megabytes(p.plain), megabytes(p.stored),
			fmt.Sprintf("%+.1f%%", growth), growth <= 10, "at most +10%")
		timed("whole deploy", p.base, p.ours, 12)
		timed("st-pack, against `tar czf`", p.tar, p.pack, 1.5)
	}
}

func (b *bench) packing(name, server string) (p packing) {
	pair := b.workload(name)
	number := func(text string) float64 { return must(strconv.ParseFloat(text, 64)) }
	check(os.WriteFile(filepath.Join(b.work, "pack.yml"), fmt.Appendf(nil, "dest: %s/dest-ours\n", b.work), 0o644))
	var downloads []float64
	// Each round packs the other release with the last one as its base. Round 0 is not measured.
	for round := 0; round <= b.rounds; round++ {
		r := pair[round%2]
		tar := b.measure(fmt.Sprintf("tar czf plain.tar.gz -C %s .", r))
		pack := b.measure(fmt.Sprintf(
			"st-pack %s --manifest pack.yml --to file://%s/store --url %s/store --out store >packed.json",
			r, b.work, server))
		b.shell(`cp "$(jq -r '.uploads[-1].path' packed.json)" store/latest.yml`)
		url := b.shell("jq -r .manifest_url packed.json")

		var base, ours usage
		sides := []func(){
			func() { base = b.measure(baseline(r, "dest-base")) },
			func() { ours = b.measure(fmt.Sprintf("echo %s | stretcher --json >deployed.json", url)) },
		}
		sides[round%2]() // neither always goes first
		sides[1-round%2]()
		// Only the last release stays cached: the one before has the same files as the next.
		b.shell(`find cache/*/archives -type f ! -name "$(jq -r .archive.checksum packed.json)" -delete`)
		if round > 0 {
			p.tar, p.pack = append(p.tar, tar), append(p.pack, pack)
			p.base, p.ours = append(p.base, base), append(p.ours, ours)
			downloads = append(downloads, number(b.shell("jq .archive.downloaded deployed.json")))
		}
	}
	p.downloaded = median(downloads)
	p.plain = number(b.shell("wc -c <plain.tar.gz"))
	p.stored = number(b.shell(`a=$(jq -r .archive.path packed.json); cat "$a" "$a.index" | wc -c`))
	b.shell(`diff -r dest-base dest-ours; mkdir dest-tar; tar xf "$(jq -r .archive.path packed.json)" -C dest-tar`)
	b.sameTree("dest-tar", "dest-ours")
	b.shell("rm -rf dest-* state cache store pack.yml plain.tar.gz packed.json deployed.json")
	return p
}

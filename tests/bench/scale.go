package main

import "fmt"

// scale checks that time grows linearly and memory stays bounded on inputs far larger than the tree workload.
func (b *bench) scale() {
	tree := b.workload("tree")[0]
	b.shell(`tar cf - --transform 's,^\.,part0,' -C %[1]s . >tenfold.tar
		for i in 1 2 3 4 5 6 7 8 9; do tar rf tenfold.tar --transform "s,^\.,part$i," -C %[1]s .; done; gzip tenfold.tar
		mkdir huge; truncate -s 4G huge/file; cat %[1]s.tar.gz 1<>huge/file
		tar cf - -C huge . | gzip -1 >huge.tar.gz`, tree)

	deploy := func(r release, round int) usage {
		b.shell("rm -rf cache")
		return b.measure("echo " + b.manifest(r, fmt.Sprint("dest-", r, round), "") + " | stretcher")
	}
	var once, tenfold samples
	for round := range min(b.rounds, 3) {
		once, tenfold = append(once, deploy(tree, round)), append(tenfold, deploy("tenfold", round))
	}
	again := deploy("tenfold", 0)
	b.sameTree(string(tree), "dest-tenfold0/part9")
	huge := deploy("huge", 0)
	b.shell("cmp huge/file dest-huge0/file; rm -rf dest-* huge* tenfold* state cache")

	growth, peak := once.speedup(tenfold), max(tenfold.peak(), again.Peak)
	header("Scale", "Measured", "Target")
	row("Ten times tree's files: time of a first deploy", fmt.Sprintf("%.1f times tree's", growth),
		b.target(growth <= 12, "growth of time", "at most 12"))
	row("Ten times tree's files: peak memory", fmt.Sprintf("%.0f MiB", peak),
		b.target(peak < 160, "memory on ten trees", "under 160 MiB"))
	row("One 4 GiB file: peak memory", fmt.Sprintf("%.0f MiB", huge.Peak),
		b.target(huge.Peak < 64, "memory on 4 GiB", "under 64 MiB"))
}

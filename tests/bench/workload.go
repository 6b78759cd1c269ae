package main

import (
	"fmt"
	"os"
	"path/filepath"
)

// release is a directory of the scratch area, packed beside it as NAME.tar.gz.
type release string

// workload returns two releases of real files, making them on first use. All mtimes differ between them.
func (b *bench) workload(name string) [2]release {
	pair := [2]release{release(name + "1"), release(name + "2")}
	if _, err := os.Stat(filepath.Join(b.work, name+"1")); err == nil {
		return pair
	}
	recipe := map[string][2]string{
		"tree": {
			`cp -rL "$go/src/." .`,
			`find . -type f | sort | awk 'NR % 100 == 0' | while read -r f; do echo "// changed" >>"$f"; done`,
		},
		// The go command is really compiled again, without inlining in its own packages.
		"blob": {
			`cp -rL "$go/bin" "$go/pkg/tool" .`,
			`CGO_ENABLED=0 go build -trimpath -gcflags=cmd/go/...=-l -o ../rebuilt cmd/go; mv ../rebuilt bin/go`,
		},
		"tiny": {
			`ls "$go"/src/errors/*.go "$go"/src/path/*.go | grep -v example | head -n 10 | xargs cp -t .`,
			`echo "// changed" >>errors.go`,
		},
	}[name]
	b.shell(`go=$(go env GOROOT); mkdir %[1]s1; (cd %[1]s1; %[2]s)
		chmod -R u+w %[1]s1; cp -r %[1]s1 %[1]s2; (cd %[1]s2; %[3]s)
		find %[1]s1 -exec touch -d @1700000000 {} +; find %[1]s2 -exec touch -d @1700000100 {} +`,
		name, recipe[0], recipe[1])
	b.pack(pair[0])
	b.pack(pair[1])
	return pair
}

func (b *bench) pack(r release) { b.shell(`tar czf %[1]s.tar.gz -C %[1]s .`, r) }

// manifest writes a manifest that deploys r to dest, and returns its URL.
func (b *bench) manifest(r release, dest, more string) string {
	path := fmt.Sprintf("%s/%s-%s.yml", b.work, r, dest)
	sum := b.shell(`openssl dgst -sha256 -r %s.tar.gz | cut -d' ' -f1`, r)
	text := fmt.Sprintf("src: file://%s/%s.tar.gz\nchecksum: %s\ndest: %s/%s\n%s\n", b.work, r, sum, b.work, dest, more)
	check(os.WriteFile(path, []byte(text), 0o644))
	return "file://" + path
}

// sameTree panics unless two directories agree in content, types, modes, owners and mtimes.
func (b *bench) sameTree(x, y string) {
	if diff := b.shell(`rsync -acni --delete %s/ %s/ | head`, x, y); diff != "" {
		panic(fmt.Sprintf("%s and %s differ:\n%s", x, y, diff))
	}
}

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// depthStep is a command whose cost must not grow with the depth of a tree. The steps run in order.
type depthStep struct {
	name   string
	script func(r release) string
}

func (b *bench) depthSteps() []depthStep {
	deploy := func(suffix, dest, more, flags string) func(release) string {
		return func(r release) string {
			archive := r + release(suffix)
			if suffix == "flat" {
				archive = "flat"
			}
			return fmt.Sprintf("echo %s | stretcher %s", b.manifest(archive, dest, more), flags)
		}
	}
	const excludes, symlink = "excludes: ['*.pid']", "sync_strategy: symlink\nkeep: 1"
	return []depthStep{
		{"First deploy", deploy("1", "dest-a", excludes, "")},
		{"Same release again", deploy("1", "dest-a", excludes, "")},
		{"Every file changed", deploy("2", "dest-a", excludes, "")},
		{"Deletion", deploy("flat", "dest-a", excludes, "")},
		{"First deploy, `symlink`", deploy("1", "dest-b", symlink, "")},
		{"Second deploy and pruning, `symlink`", deploy("2", "dest-b", symlink, "")},
		{"Dry run", func(r release) string {
			return fmt.Sprintf("echo %s | st-fetch | st-verify | st-apply --dry-run >/dev/null 2>&1",
				b.manifest(r+"1", "dest-b", symlink))
		}},
		{"st-pack", func(r release) string {
			return fmt.Sprintf("st-pack %s1 --manifest pack.yml --to file://%s/packed --out packed", r, b.work)
		}},
	}
}

// depth compares one tree 2,000 directories deep with ten trees 200 deep.
func (b *bench) depth() {
	b.shell("mkdir flat; echo flat >flat/f; echo dest: /srv/app >pack.yml")
	b.pack("flat")
	for _, version := range []string{"1", "2"} {
		b.nest(release("deep"+version), 1, 2000)
		b.nest(release("wide"+version), 10, 200)
	}
	steps := b.depthSteps()
	costs := map[release][]samples{"deep": make([]samples, len(steps)), "wide": make([]samples, len(steps))}
	for range b.rounds {
		for r, cost := range costs {
			for i, step := range steps {
				cost[i] = append(cost[i], b.measure(step.script(r)))
			}
			b.shell("rm -rf dest-* packed state cache")
		}
	}
	b.shell("rm -rf deep* wide* flat*")

	header("CPU time", "Ten trees 200 deep", "One 2,000 deep", "Ratio", "Target")
	for i, step := range steps {
		wide, deep := costs["wide"][i].cpu(), costs["deep"][i].cpu()
		row(step.name, fmt.Sprintf("%.3f s", wide), fmt.Sprintf("%.3f s", deep), fmt.Sprintf("%.1f", deep/wide),
			b.target(deep/wide < 3, step.name+", deep", "under 3"))
	}
}

// nest makes and packs a release of nested directories. Each holds a file with the release's name.
func (b *bench) nest(r release, trees, depth int) {
	for tree := range trees {
		top := filepath.Join(b.work, string(r), fmt.Sprint(tree))
		check(os.MkdirAll(top+strings.Repeat("/d", depth-1), 0o755))
		for level := range depth {
			check(os.WriteFile(top+strings.Repeat("/d", level)+"/f", []byte(r), 0o644))
		}
	}
	b.pack(r)
}

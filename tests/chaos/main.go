// Command chaos runs rollouts on real Consul agents under real faults, and judges them by its own ledger.
// README.md describes it.
//
//	chaos [-bin DIR] [-rounds N] [-seed N] [-parallel N] [-v] [SCENARIO...]
package main

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const roundPrefix = "seed-"

type options struct {
	bin              string
	rounds, parallel int
	seed             uint64
	verbose          bool
}

func main() {
	var o options
	flag.StringVar(&o.bin, "bin", "bin", "the directory of the binaries to test")
	flag.IntVar(&o.rounds, "rounds", 3, "the number of random rounds")
	flag.Uint64Var(&o.seed, "seed", rand.Uint64N(1e6), "the seed of the first random round")
	flag.IntVar(&o.parallel, "parallel", 2, "how many scenarios run at once")
	flag.BoolVar(&o.verbose, "v", false, "also print the traces of scenarios that pass")
	inside := flag.String("inside", "", "internal: play one scenario in this directory, in new namespaces")
	flag.Parse()

	var err error
	if *inside != "" {
		err = play(flag.Arg(0), *inside)
	} else {
		err = runAll(o, flag.Args())
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "chaos:", err)
		os.Exit(1)
	}
}

func runAll(o options, names []string) error {
	if len(names) == 0 {
		names = slices.Sorted(maps.Keys(directed()))
		for i := range o.rounds {
			names = append(names, fmt.Sprint(roundPrefix, o.seed+uint64(i)))
		}
	}
	for _, name := range names {
		if _, err := findScenario(name); err != nil {
			return err
		}
	}
	if err := checkMachine(o.bin); err != nil {
		return err
	}
	var running sync.WaitGroup
	var failed atomic.Int32
	turns := make(chan struct{}, max(o.parallel, 1))
	for _, name := range names {
		turns <- struct{}{}
		running.Go(func() {
			if !runOne(o, name) {
				failed.Add(1)
			}
			<-turns
		})
	}
	running.Wait()
	if failed.Load() > 0 {
		return fmt.Errorf("%d of %d scenarios failed", failed.Load(), len(names))
	}
	fmt.Printf("chaos: all %d scenarios passed\n", len(names))
	return nil
}

func findScenario(name string) (scenario, error) {
	if s := directed()[name]; s != nil {
		return s, nil
	}
	digits, isRound := strings.CutPrefix(name, roundPrefix)
	seed, err := strconv.ParseUint(digits, 10, 64)
	if !isRound || err != nil {
		known := strings.Join(slices.Sorted(maps.Keys(directed())), ", ")
		return nil, fmt.Errorf("no scenario is named %q; there are %s and %sNUMBER", name, known, roundPrefix)
	}
	return randomRound(seed), nil
}

func checkMachine(bin string) error {
	for _, tool := range []string{"unshare", "ip", "nft", "bash", "curl", "consul", bin + "/stretcher"} {
		if _, err := exec.LookPath(tool); err != nil {
			return fmt.Errorf("%w\nhint: tests/chaos/README.md lists what the suite needs", err)
		}
	}
	if out, err := isolated("nft", "add table ip chaos").CombinedOutput(); err != nil {
		return fmt.Errorf("this machine refuses namespaces or nftables: %w: %s", err, out)
	}
	return nil
}

// runOne plays a scenario in namespaces of its own, and prints the verdict.
func runOne(o options, name string) (passed bool) {
	self, selfErr := os.Executable()
	bin, binErr := filepath.Abs(o.bin)
	dir, dirErr := os.MkdirTemp("", "st-chaos.")
	if err := errors.Join(selfErr, binErr, dirErr); err != nil {
		fmt.Printf("FAIL %s: %v\n", name, err)
		return false
	}
	cmd := isolated(self, "-inside", dir, name)
	// Nothing else is inherited, so no setting or token of the caller reaches the fleet.
	cmd.Env = []string{"PATH=" + bin + ":" + os.Getenv("PATH"), "HOME=" + dir, "CHECKPOINT_DISABLE=1"}
	start := time.Now()
	trace, err := cmd.CombinedOutput()
	took := time.Since(start).Round(time.Second)
	if err != nil {
		fmt.Printf("FAIL %s (%s)\n%slogs: %s\nagain: make test-chaos CHAOS=%[1]s\n\n", name, took, trace, dir)
		return false
	}
	if !o.verbose {
		trace = nil
	}
	fmt.Printf("ok   %s (%s)\n%s", name, took, trace)
	_ = os.RemoveAll(dir)
	return true
}

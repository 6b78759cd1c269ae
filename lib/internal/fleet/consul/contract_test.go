package consul_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretcher/stretcher/lib/internal/fleet"
	"github.com/stretcher/stretcher/lib/internal/fleet/fleettest"
)

var web = fleet.PopulationOf("web", nil)

// TestContract holds the fake to what a real agent does, so that a simulation on it means something.
func TestContract(t *testing.T) {
	clusters := map[string]func(*testing.T) fleet.Cluster{"consul": startAgent, "fake": startFake}
	tests := map[string]func(*testing.T, fleet.Cluster){
		"conditional writes": conditionalWrites, "all or nothing": allOrNothing, "locks": locks,
		"a lease expires": aLeaseExpires, "waiting": waiting, "draining": draining,
	}
	for name, start := range clusters {
		t.Run(name, func(t *testing.T) {
			cluster := start(t)
			for name, test := range tests {
				t.Run(name, func(t *testing.T) { test(t, cluster) })
			}
			if name == "consul" {
				t.Run("a refused write", func(t *testing.T) { aRefusedWrite(t, cluster) })
			}
		})
	}
}

func startFake(*testing.T) fleet.Cluster {
	world := fleettest.New()
	world.Edit("a1", func(n *fleettest.Node) { *n = fleettest.Node{Zone: "a", Service: "web", Passing: true} })
	return world.Client("a1", nil)
}

func write(t *testing.T, b fleet.Board, want error, ops ...fleet.Op) {
	t.Helper()
	if err := b.Write(t.Context(), "test", ops...); !errors.Is(err, want) {
		t.Fatalf("%+v gave %v, want %v", ops, err, want)
	}
}

func get(t *testing.T, b fleet.Board, key string) fleet.Entry {
	t.Helper()
	entry, err := b.Get(t.Context(), key)
	must(t, err)
	return entry
}

func conditionalWrites(t *testing.T, b fleet.Cluster) {
	write(t, b, nil, fleet.Op{Verb: fleet.SetIf, Key: "cas", Value: []byte("1")})
	write(t, b, fleet.ErrConflict, fleet.Op{Verb: fleet.SetIf, Key: "cas", Value: []byte("2")})
	write(t, b, fleet.ErrConflict, fleet.Op{Verb: fleet.CheckAbsent, Key: "cas"})
	first := get(t, b, "cas")
	write(t, b, nil, fleet.Op{Verb: fleet.Set, Key: "cas", Value: []byte("1")})
	if same := get(t, b, "cas"); same.Version != first.Version {
		t.Fatal("writing the same value changed the version")
	}
	write(t, b, nil, fleet.Op{Verb: fleet.SetIf, Key: "cas", Value: []byte("1"), Version: first.Version, Flags: 7})
	second := get(t, b, "cas")
	if second.Version <= first.Version || second.Created != first.Version {
		t.Fatalf("%+v followed %+v", second, first)
	}
	write(t, b, fleet.ErrConflict, fleet.Op{Verb: fleet.CheckAt, Key: "cas", Version: first.Version})
	write(t, b, fleet.ErrConflict, fleet.Op{Verb: fleet.DeleteIf, Key: "cas", Version: first.Version})
	write(t, b, nil, fleet.Op{Verb: fleet.DeleteIf, Key: "cas", Version: second.Version},
		fleet.Op{Verb: fleet.Set, Key: "cas"}, fleet.Op{Verb: fleet.Set, Key: "beside"})
	if anew := get(t, b, "cas"); anew.Created <= second.Version || anew.Created != get(t, b, "beside").Version {
		t.Fatalf("a key made anew is %+v", anew)
	}
}

func allOrNothing(t *testing.T, b fleet.Cluster) {
	write(t, b, fleet.ErrConflict,
		fleet.Op{Verb: fleet.Set, Key: "half"}, fleet.Op{Verb: fleet.CheckAt, Key: "unset", Version: 1})
	if entry := get(t, b, "half"); entry.Version != 0 {
		t.Fatalf("a failed write left %+v", entry)
	}
}

func aRefusedWrite(t *testing.T, b fleet.Cluster) {
	err := b.Write(t.Context(), "test", fleet.Op{Verb: fleet.Set, Key: ""})
	if err == nil || errors.Is(err, fleet.ErrConflict) || !strings.Contains(err.Error(), "Must provide key") {
		t.Fatalf("a write without a key gave %v", err)
	}
}

func locks(t *testing.T, b fleet.Cluster) {
	mine, err := b.NewLease(t.Context(), "mine", time.Minute)
	must(t, err)
	other, err := b.NewLease(t.Context(), "other", time.Minute)
	must(t, err)
	write(t, b, nil, fleet.Op{Verb: fleet.Lock, Key: "lock", Lease: mine})
	write(t, b, fleet.ErrConflict, fleet.Op{Verb: fleet.Lock, Key: "lock", Lease: other})
	write(t, b, fleet.ErrConflict, fleet.Op{Verb: fleet.Unlock, Key: "lock", Lease: other})
	write(t, b, nil, fleet.Op{Verb: fleet.Set, Key: "lock", Value: []byte("kept")})
	write(t, b, nil, fleet.Op{Verb: fleet.CheckLocked, Key: "lock", Lease: mine})
	write(t, b, fleet.ErrConflict, fleet.Op{Verb: fleet.CheckLocked, Key: "lock", Lease: other})
	write(t, b, fleet.ErrConflict, fleet.Op{Verb: fleet.CheckLocked, Key: "unset", Lease: mine})
	write(t, b, fleet.ErrConflict, fleet.Op{Verb: fleet.Unlock, Key: "lock"})
	must(t, b.EndLease(t.Context(), mine))
	if entry := get(t, b, "lock"); entry.Lease != "" || string(entry.Value) != "kept" {
		t.Fatalf("after the lease, the key is %+v", entry)
	}
	write(t, b, fleet.ErrConflict, fleet.Op{Verb: fleet.Lock, Key: "lock", Lease: mine})
	must(t, b.EndLease(t.Context(), other))
}

func aLeaseExpires(t *testing.T, b fleet.Cluster) {
	lease, err := b.NewLease(t.Context(), "short", 500*time.Millisecond)
	must(t, err)
	write(t, b, nil, fleet.Op{Verb: fleet.Lock, Key: "expiring", Lease: lease})
	eventually(t, "the expiry", func() bool { return get(t, b, "expiring").Lease == "" })
	if alive, err := b.RenewLease(t.Context(), lease); alive || err != nil {
		t.Fatalf("renewing it gave %v, %v", alive, err)
	}
}

func waiting(t *testing.T, b fleet.Cluster) {
	write(t, b, nil, fleet.Op{Verb: fleet.Set, Key: "dir/a"})
	entries, version, err := b.List(t.Context(), "dir/")
	if err != nil || len(entries) != 1 {
		t.Fatalf("listed %+v, %v", entries, err)
	}
	write(t, b, nil, fleet.Op{Verb: fleet.Set, Key: "top/a/1"}, fleet.Op{Verb: fleet.Set, Key: "top/b"})
	if folders, err := b.Folders(t.Context(), "top/"); err != nil || !slices.Equal(folders, []string{"top/a/"}) {
		t.Fatalf("the folders are %v, %v", folders, err)
	}
	woken := make(chan error, 1)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	go func() { woken <- b.AwaitPrefix(ctx, "dir/", version) }()
	write(t, b, nil, fleet.Op{Verb: fleet.Set, Key: "elsewhere"})
	select {
	case err := <-woken:
		t.Fatalf("a write elsewhere ended the wait: %v", err)
	case <-time.After(100 * time.Millisecond):
	}
	write(t, b, nil, fleet.Op{Verb: fleet.Set, Key: "dir/a", Value: []byte("new")})
	must(t, <-woken)
	must(t, b.AwaitKey(ctx, "dir/a", entries[0].Version))
}

func draining(t *testing.T, c fleet.Cluster) {
	becomes := func(health string) {
		eventually(t, health, func() bool {
			instances, _, err := c.Instances(t.Context(), web)
			must(t, err)
			hosts := web.Hosts(instances)
			return len(hosts) == 1 && hosts[0].Node == "a1" && hosts[0].Zone == "a" && hosts[0].Health() == health
		})
	}
	if ids, err := c.LocalInstances(t.Context(), web); err != nil || !slices.Equal(ids, []string{"web"}) {
		t.Fatalf("the local instances are %v, %v", ids, err)
	}
	for reason, health := range map[string]string{fleet.DrainReason + "test": "failing", "disk": "maintenance"} {
		must(t, c.Drain(t.Context(), "web", reason))
		becomes(health)
		must(t, c.Undrain(t.Context(), "web"))
		becomes("healthy")
	}
}

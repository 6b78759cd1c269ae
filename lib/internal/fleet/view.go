package fleet

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/http"
	"strings"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/stretcher/stretcher/lib/internal/command/pause"
	"github.com/stretcher/stretcher/lib/internal/fleet/census"
)

// View is an app's fleet at one moment.
type View struct {
	Announcement *Announcement // nil if there has been none
	Leader       string        // the session that grants slots, or ""
	Reports      map[string]Report
	Population   census.Population
	Hosts        []census.Host
	// Vanished are hosts that this rollout has updated, and whose instance has since
	// left the catalog though their node has not, as when a service that registers itself crashes.
	Vanished []string

	watches []watch
}

// watch blocks until what was read at some index has changed.
type watch func(*api.QueryOptions) error

// Activity changes whenever a host reports.
func (v *View) Activity() (index uint64) {
	for _, r := range v.Reports {
		index = max(index, r.index)
	}
	return index
}

func (a App) readKeys(ctx context.Context, prefix string) (*View, error) {
	pairs, index, err := a.list(ctx, a.key(prefix))
	if err != nil {
		return nil, err
	}
	v := &View{Reports: map[string]Report{}}
	v.watches = append(v.watches, func(q *api.QueryOptions) error {
		q.WaitIndex = index
		_, _, err := a.Consul.KV().Keys(a.key(prefix), "/", q) // a short reply
		return err
	})
	for _, pair := range pairs {
		name := strings.TrimPrefix(pair.Key, a.key(""))
		if node, ok := strings.CutPrefix(name, "hosts/"); ok {
			v.Reports[node] = readReport(pair)
		} else if name == leaderKey {
			v.Leader = pair.Session
		} else if name == announcementKey {
			if v.Announcement, err = readAnnouncement(pair); err != nil {
				return nil, err
			}
		}
	}
	if v.Announcement == nil { // a list hides what the token may not read; a single key says so
		_, err = a.get(ctx, a.key(announcementKey))
	}
	return v, err
}

// View reads the whole fleet. The fields of override that are set replace those of the announcement's population.
// Health is read last, so that it is never older than a slot's release.
func (a App) View(ctx context.Context, override census.Population) (*View, error) {
	v, err := a.readKeys(ctx, "")
	if err != nil {
		return nil, err
	}
	if v.Population = a.Population(nil); v.Announcement != nil {
		v.Population = a.Population(v.Announcement.Rollout)
	}
	p := &v.Population
	p.Service, p.Tag, p.ZoneKey = cmp.Or(override.Service, p.Service), cmp.Or(override.Tag, p.Tag), cmp.Or(override.ZoneKey, p.ZoneKey)

	var index uint64
	v.Hosts, index, err = a.hosts(ctx, *p)
	v.watches = append(v.watches, func(q *api.QueryOptions) error {
		q.WaitIndex, q.Filter = index, `Node.Node == ""` // a short reply
		_, _, err := a.Consul.Health().Service(p.Service, "", false, q)
		return err
	})
	if err == nil {
		err = a.findVanished(ctx, v)
	}
	return v, err
}

func (a App) findVanished(ctx context.Context, v *View) error {
	an := v.Announcement
	if an == nil || an.Rollout == nil {
		return nil
	}
	unlisted := maps.Clone(v.Reports)
	for _, h := range v.Hosts {
		delete(unlisted, h.Node)
	}
	maps.DeleteFunc(unlisted, func(_ string, r Report) bool {
		return !r.Admitted || an.stateOf(r) != Updated || r.Member != v.Population.String()
	})
	if len(unlisted) == 0 {
		return nil
	}
	return Call(ctx, "list the nodes", func(q *api.QueryOptions, _ *api.WriteOptions) error {
		nodes, _, err := a.Consul.Catalog().Nodes(q)
		for _, node := range nodes {
			if _, ok := unlisted[node.Node]; ok {
				v.Vanished = append(v.Vanished, node.Node)
			}
		}
		return err
	})
}

// Hosts returns a population's hosts, passing or not.
func (a App) Hosts(ctx context.Context, p census.Population) ([]census.Host, error) {
	hosts, _, err := a.hosts(ctx, p)
	return hosts, err
}

func (a App) hosts(ctx context.Context, p census.Population) (hosts []census.Host, index uint64, err error) {
	if err := a.checkSight(ctx); err != nil {
		return nil, 0, err
	}
	err = Call(ctx, "read the health of "+p.String(), func(q *api.QueryOptions, _ *api.WriteOptions) error {
		entries, meta, err := a.Consul.Health().Service(p.Service, "", false, q)
		if err == nil && meta.ResultsFilteredByACLs {
			return ErrDenied
		} else if err == nil {
			hosts, index = p.Hosts(entries), meta.LastIndex
		}
		return err
	})
	return hosts, index, err
}

// checkSight refuses a token that may read only some nodes. Consul leaves the others out
// of a list, old versions without a word, and a part of the fleet would pass for the whole.
// It does refuse to give one node's coordinates, even those of a node that does not exist.
func (a App) checkSight(ctx context.Context) error {
	if a.seesNodes != nil && a.seesNodes.Load() {
		return nil
	}
	err := Call(ctx, "read every node", func(q *api.QueryOptions, _ *api.WriteOptions) error {
		_, _, err := a.Consul.Coordinate().Node("-any-node-", q)
		if status, _ := errors.AsType[api.StatusError](err); status.Code == http.StatusNotFound || status.Code == http.StatusUnauthorized {
			return nil // no such node, or coordinates are turned off
		}
		return err
	})
	if err == nil && a.seesNodes != nil {
		a.seesNodes.Store(true)
	}
	return err
}

// Glance reads only the announcement, the leader and one host's report. What the
// other hosts do does not end a Wait on it, so a waiter costs next to nothing.
func (a App) Glance(ctx context.Context, node string) (*View, error) {
	// The report comes first: a grant is then judged by an announcement that is no older.
	own, err := a.Report(ctx, node)
	if err != nil {
		return nil, err
	}
	v, err := a.readKeys(ctx, "control/")
	if err != nil {
		return nil, err
	}
	v.Reports[node] = own
	v.watches = append(v.watches, func(q *api.QueryOptions) error {
		q.WaitIndex = own.index
		_, _, err := a.Consul.KV().Get(a.reportKey(node), q)
		return err
	})
	return v, nil
}

// Wait returns when the view may have changed, when Consul fails, or after limit.
func (v *View) Wait(ctx context.Context, limit time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	for _, w := range v.watches {
		go func() {
			if w((&api.QueryOptions{WaitTime: limit}).WithContext(ctx)) != nil {
				_ = pause.For(ctx, 250*time.Millisecond) // so that a lasting fault is no busy loop
			}
			cancel()
		}()
	}
	<-ctx.Done()
}

package operator

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/stretcher/stretcher/lib/internal/command/hint"
	"github.com/stretcher/stretcher/lib/internal/command/spelling"
	"github.com/stretcher/stretcher/lib/internal/command/table"
	"github.com/stretcher/stretcher/lib/internal/fleet"
	"github.com/stretcher/stretcher/lib/internal/fleet/board"
	"github.com/stretcher/stretcher/lib/internal/release/trust"
	"github.com/stretcher/stretcher/lib/job"
)

var errNotFrozen = errors.New("not frozen")

// order changes the orders of an app that is known, and makes the record name its announcement.
func (op *Operator) order(
	ctx context.Context, app board.App, purpose string, change func(*board.View) error,
) (*board.View, error) {
	v, err := app.Order(ctx, purpose, func(v *board.View) error {
		if err := checkKnown(ctx, app, v); err != nil {
			return err
		}
		return change(v)
	})
	if err == nil || errors.Is(err, errNotFrozen) {
		op.describe(app, v.Announcement)
	}
	return v, err
}

// Freeze refuses new releases until a time, or if that is zero, until Thaw. It replaces an earlier freeze.
func (op *Operator) Freeze(ctx context.Context, app board.App, until time.Time) error {
	freeze := fleet.Order{By: op.By, Reason: op.Reason, Time: time.Now().UTC(), Until: until.UTC()}
	var earlier *fleet.Order
	v, err := op.order(ctx, app, "freeze "+app.Name, func(v *board.View) error {
		earlier, v.Orders.Freeze = v.Orders.Frozen(time.Now()), &freeze
		return nil
	})
	if err != nil {
		return err
	}
	op.note(ctx, app, v, fleet.LogEntry{Action: fleet.Freeze, Until: freeze.Until})
	if earlier != nil {
		op.Log.Infof("this replaces the freeze %s", earlier.Explain())
	}
	if an, o := v.Announcement, v.Outcome(""); an.Rollout != nil && o.Verdict == fleet.Running && !o.AllUpdated() {
		op.Log.Warnf("the rollout of release %s goes on; stop it with st-fleet halt %s", an.Release, app.Ref())
	}
	op.done("st-fleet thaw "+app.Ref(), "app %s is frozen %s", app.Name, freeze.Explain())
	return nil
}

// Thaw lifts the freeze, if there is one.
func (op *Operator) Thaw(ctx context.Context, app board.App) error {
	var lifted *fleet.Order
	v, err := op.order(ctx, app, "thaw "+app.Name, func(v *board.View) error {
		lifted, v.Orders.Freeze = v.Orders.Frozen(time.Now()), nil
		if lifted == nil {
			return errNotFrozen
		}
		return nil
	})
	switch {
	case errors.Is(err, errNotFrozen):
		op.done("st-status "+app.Ref(), "app %s is not frozen, so there is nothing to thaw", app.Name)
	case err != nil:
		return err
	default:
		op.note(ctx, app, v, fleet.LogEntry{Action: fleet.Thaw})
		op.done("st-status "+app.Ref(), "thawed app %s, which was frozen %s", app.Name, lifted.Explain())
	}
	return nil
}

// Hold makes a host keep what it has. Without force, it refuses a host whose version is not known.
func (op *Operator) Hold(ctx context.Context, app board.App, node string, force bool) error {
	hold := fleet.Order{By: op.By, Reason: op.Reason, Time: time.Now().UTC()}
	v, err := op.order(ctx, app, "hold "+node, func(v *board.View) error {
		if err := checkHost(app, v, node); err != nil {
			return err
		}
		switch r, reported := v.Reports[node]; {
		case reported && r.Protocol < fleet.Protocol:
			return errOutdated([]string{node}, "a hold")
		case mayBeOutdated(app, v, node) && !force:
			err := fmt.Errorf("%s has never reported, so it may run stretcher 1.0.0, which does not obey a hold", node)
			return hint.With(err, "check stretcher --version on %s, upgrade it if need be, and give --force", node)
		}
		if v.Orders.Holds == nil {
			v.Orders.Holds = map[string]fleet.Order{}
		}
		v.Orders.Holds[node] = hold
		return nil
	})
	if err != nil {
		return err
	}
	op.note(ctx, app, v, fleet.LogEntry{Action: fleet.Hold, Host: node})
	if mayBeOutdated(app, v, node) {
		op.Log.Warnf("%s has never reported; if it runs stretcher 1.0.0, it will not obey the hold", node)
	} else if stateOf(v, node).Busy() {
		op.Log.Warnf("%s has begun to deploy release %s, and will finish that", node, v.Announcement.Release)
	}
	op.done("st-fleet unhold "+app.Ref()+" "+node, "%s is held %s", node, hold.Explain())
	return nil
}

// mayBeOutdated reports whether a host's version is unknown. A host on a channel cannot run 1.0.0, which had none.
func mayBeOutdated(app board.App, v *board.View, node string) bool {
	_, reported := v.Reports[node]
	return !reported && app.Channel == ""
}

// Unhold lifts a host's hold, and sends it the announcement that it has passed over.
func (op *Operator) Unhold(ctx context.Context, app board.App, node string) error {
	v, err := op.order(ctx, app, "unhold "+node, func(v *board.View) error {
		if v.Orders.IsHeld(node) {
			delete(v.Orders.Holds, node)
			return nil
		}
		if err := checkHost(app, v, node); err != nil {
			return err
		}
		err := fmt.Errorf("%s is not held", node)
		if len(v.Orders.Holds) == 0 {
			return hint.With(err, "app %s has no held host; see st-fleet log %s", app.Name, app.Ref())
		}
		return hint.With(err, "the held hosts are %s", table.Some(slices.Sorted(maps.Keys(v.Orders.Holds))))
	})
	if err != nil {
		return err
	}
	op.note(ctx, app, v, fleet.LogEntry{Action: fleet.Unhold, Host: node})
	return op.catchUp(context.WithoutCancel(ctx), app, v, node)
}

func (op *Operator) catchUp(ctx context.Context, app board.App, v *board.View, node string) error {
	an, free := v.Announcement, node+" is no longer held"
	switch state := stateOf(v, node); {
	case state == fleet.Updated:
		op.done("st-status "+app.Ref(), "%s, and has release %s", free, an.Release)
	case v.Outcome("").Decision.Halt != "":
		op.done("st-fleet resume "+app.Ref(), "%s, but the rollout of release %s is halted", free, an.Release)
	case !state.Awaited():
		op.done("st-status "+app.Ref(), "%s; release %s was not meant for it", free, an.Release)
	case an.Key() == "" && !slices.ContainsFunc(an.Triggers, isEvent):
		op.done("st-status "+app.Ref(), "%s; run stretcher on it, since no key or event carries release %s",
			free, an.Release)
	default:
		if err := op.recall(ctx, app, v); err != nil {
			return hint.With(fmt.Errorf("%s, but it was not told of release %s: %w", free, an.Release, err),
				"give st-push that release's URL to announce it again: %s", an.ManifestURL)
		}
		if old := v.Outdated(); len(old) > 0 && an.Rollout == nil {
			op.Log.Warnf("stretcher 1.0.0, on %s, deploys release %s again, hooks included",
				table.Some(old), an.Release)
		}
		op.done(followCommand(app, nil, v.StartsPaused()), "%s, and will catch up with release %s", free, an.Release)
	}
	return nil
}

func isEvent(t job.Event) bool { return t.Source == job.ConsulEvent }

// recall sends the current announcement again, by its key, or else by its event.
func (op *Operator) recall(ctx context.Context, app board.App, v *board.View) error {
	an := v.Announcement
	if an.Key() == "" && hidesSecret(an.ManifestURL) {
		return errors.New("the secret in the manifest's URL is hidden, as in all records and in Consul")
	}
	event, err := app.Recall(ctx, an.ID)
	if err != nil || event == "" {
		return err
	}
	op.Event, op.Node, op.Service, op.Tag = event, an.Filter.Node, an.Filter.Service, an.Filter.Tag
	op.Record.ManifestURL, op.Paused = trust.LastingURL(ctx, op.store, an.Release, an.ManifestURL), v.StartsPaused()
	_, err = op.fire(ctx, app, an.ID)
	return err
}

// Forget drops a host that is gone for good.
func (op *Operator) Forget(ctx context.Context, app board.App, node string) error {
	v, err := app.Forget(ctx, node, func(v *board.View) error {
		if err := checkKnown(ctx, app, v); err != nil {
			return err
		}
		const remedy = "forget is for a host that is gone; to leave one out, use st-fleet hold %s %s --reason TEXT"
		switch h, listed := v.Host(node); {
		case listed && (h.Healthy() && h.Heartbeat.Notes != fleet.Stopped || h.Heartbeat.Status == fleet.Ambiguous):
			return hint.With(fmt.Errorf("%s is healthy, so it is not gone", node), remedy, app.Ref(), node)
		case v.Reports[node].Lease != "" && !h.Dead:
			return hint.With(fmt.Errorf("%s is deploying, so it is not gone", node), remedy, app.Ref(), node)
		}
		return checkHost(app, v, node)
	})
	if err != nil {
		return err
	}
	op.describe(app, v.Announcement)
	op.note(ctx, app, v, fleet.LogEntry{Action: fleet.Forget, Host: node})
	op.done("st-status "+app.Ref(), "forgot %s; it counts again if it reports or becomes healthy", node)
	return nil
}

// checkHost refuses a name that neither the registry, nor a report, nor an order has.
func checkHost(app board.App, v *board.View, node string) error {
	known := slices.Concat(slices.Collect(maps.Keys(v.Reports)), slices.Collect(maps.Keys(v.Orders.Holds)))
	for _, h := range v.Hosts {
		known = append(known, h.Node)
	}
	known = slices.Compact(slices.Sorted(slices.Values(known)))
	err := fmt.Errorf("app %s has no host %s", app.Name, node)
	switch near := spelling.Nearest(node, known); {
	case slices.Contains(known, node):
		return nil
	case slices.Contains(v.Orders.Forgotten, node):
		return hint.With(err, "it has been forgotten; see st-fleet log %s", app.Ref())
	case len(known) == 0 && app.Channel != "":
		return hint.With(err, "no host has reported on the channel")
	case len(known) == 0:
		return hint.With(err, "%s has no instance in Consul, and no host has reported", v.Population)
	case near != "":
		return hint.With(err, "did you mean %s? Its hosts are %s", near, table.Some(known))
	default:
		return hint.With(err, "give a node name from st-status %s: %s", app.Ref(), table.Some(known))
	}
}

func stateOf(v *board.View, node string) fleet.State {
	for _, s := range v.Outcome("").Standings {
		if s.Node == node {
			return s.State
		}
	}
	return fleet.Missing // a host that is no instance may still watch the key
}

func errOutdated(nodes []string, what string) error {
	err := fmt.Errorf("stretcher 1.0.0, on %s, does not obey %s", table.Some(nodes), what)
	return hint.With(err, "upgrade %s; a host reports its version with its next deploy, or when its key watch restarts",
		table.Some(nodes))
}

// History returns the app's log, oldest first, with what has become of each announcement by now.
func History(ctx context.Context, app board.App) ([]fleet.LogEntry, error) {
	v, err := current(ctx, app)
	if err != nil {
		return nil, err
	}
	log, err := app.Log(ctx)
	log.Follow(&v.View)
	return log.Entries, err
}

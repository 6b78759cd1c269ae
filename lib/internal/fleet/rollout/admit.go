package rollout

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/stretcher/stretcher/lib/internal/command/pause"
	"github.com/stretcher/stretcher/lib/internal/fleet"
)

// Step is the disruptive step that a host is about to take.
type Step int

// The steps.
const (
	PreHook Step = iota
	// Commit is the last step that needs a confirmation. The post hooks must follow it, come what may.
	Commit
)

// Admit returns once this host may take its first disruptive step. In a rollout it then has a
// slot, is drained, and has just confirmed that the slot still holds. recheck is called after
// every wait and before that confirmation, to catch up with what has happened on the host.
func (p *Participant) Admit(ctx context.Context, first Step, recheck func() error) error {
	if p.rule == nil {
		p.Phase(fleet.Deploying)
		return nil
	}
	ctx, stop := untilYield(ctx, p.Yield)
	defer stop()
	if len(p.service.instances) == 0 {
		if err := p.awaitProof(ctx, recheck); err != nil || len(p.service.instances) == 0 {
			return err
		}
	}
	p.slot = &slot{queue: p.newQueue(), service: p.service}
	for {
		err := p.tryAdmit(ctx, first, recheck)
		refusal, refused := errors.AsType[objection](err)
		if !refused {
			return err
		}
		p.Log.Infof("giving back the slot: %s", refusal)
		if err := p.slot.giveBack(ctx); err != nil {
			return err
		}
	}
}

func (p *Participant) tryAdmit(ctx context.Context, first Step, recheck func() error) error {
	if err := p.slot.await(ctx); err != nil {
		return err
	}
	if err := p.drain(ctx); err != nil {
		return err
	}
	if err := recheck(); err != nil {
		return err
	}
	return p.slot.confirm(ctx, fleet.Deploying, first == Commit)
}

func (p *Participant) drain(ctx context.Context) error {
	if p.rule.Drain == nil {
		return nil
	}
	if err := p.slot.confirm(ctx, fleet.Draining, false); err != nil {
		return err
	}
	p.Log.Infof("draining for %s", p.rule.Drain)
	if err := p.service.drain(ctx, p.Record.Release); err != nil {
		return err
	}
	return pause.For(ctx, time.Duration(*p.rule.Drain))
}

// Continue returns once a host that has run a pre hook may take its next step.
func (p *Participant) Continue(ctx context.Context, next Step) error {
	if p.slot == nil {
		return nil
	}
	return p.slot.reconfirm(ctx, next == Commit)
}

// awaitProof holds back a host that is no instance. It needs no slot, but must not take a
// release that the canaries have yet to prove. It also returns if the host becomes an instance.
func (p *Participant) awaitProof(ctx context.Context, recheck func() error) error {
	q, waited := p.newQueue(), false
	patience := time.Duration(p.rule.Timeout + p.rule.Bake)
	var activity uint64
	for since := time.Now(); time.Since(since) < patience; {
		if err := recheck(); err != nil {
			return err
		}
		v, readAt, err := q.view(ctx)
		if err == nil {
			err = q.persist(ctx, func() error { return p.noticeInstances(ctx) })
		}
		if err == nil {
			err = q.stillRuns(ctx, v)
		}
		switch {
		case err != nil || len(p.service.instances) > 0:
			return err
		case !v.HoldsBackNewcomers() && q.isFresh(readAt):
			p.Log.Infof("no slot is needed: %s is no instance of %s yet", p.service.node, p.service.population)
			p.Phase(fleet.Deploying)
			return nil
		case !v.HoldsBackNewcomers():
			continue
		case !waited:
			p.Log.Infof("waiting for the canaries to prove the release")
		}
		if v.Activity() != activity {
			activity, since = v.Activity(), time.Now()
		}
		waited = true
		v.Wait(ctx, min(patience-time.Since(since), longPoll))
		_ = pause.For(ctx, time.Duration(len(v.Hosts))*time.Millisecond) // a large fleet changes all the time
	}
	return fmt.Errorf("the canaries have made no progress for %s", patience)
}

// noticeInstances makes a host that has registered since it joined a part of the population.
func (p *Participant) noticeInstances(ctx context.Context) error {
	registered, err := p.service.findInstances(ctx)
	if registered {
		p.reporter.change(func(r *fleet.Report) { r.Population, r.Excused = p.service.population.String(), false })
	}
	return err
}

// untilYield returns a context that ends when yield, which may be nil, returns an error.
// Once the returned function has been called, yield is not running and is not called again.
func untilYield(ctx context.Context, yield func() error) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	var asking sync.WaitGroup
	asking.Go(func() {
		for yield != nil && pause.For(ctx, 250*time.Millisecond) == nil {
			if err := yield(); err != nil {
				cancel(err)
			}
		}
	})
	return ctx, func() {
		cancel(nil)
		asking.Wait()
	}
}

package push

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/stretcher/stretcher/lib/internal/fleet"
	"github.com/stretcher/stretcher/lib/internal/fleet/board"
	"github.com/stretcher/stretcher/lib/internal/fleet/consul"
	"github.com/stretcher/stretcher/lib/job"
)

// announce makes the announcement before it fires the event, so that no host hears of one that does not exist.
func (ps *pusher) announce(ctx context.Context, p *plan) error {
	before, err := ps.lastAnnouncement(ctx, p.app)
	if err != nil {
		return err
	}
	if err := context.Cause(ctx); err != nil {
		return err
	}
	ctx = context.WithoutCancel(ctx) // half an announcement helps no one
	if err := ps.write(ctx, p); err != nil {
		return err
	}

	said := &job.Announcement{App: p.app.Name, ID: p.next.ID, Key: ps.Key}
	var ways []string
	if ps.Key != "" {
		ps.rec.Announcement, ways = said, append(ways, "key "+ps.Key)
	}
	if ps.Event != "" {
		id, err := ps.fire(ctx, p)
		if err != nil {
			return ps.eventFailed(ctx, p, before, err)
		}
		said.Event, said.EventID = ps.Event, id
		ps.rec.Announcement, ways = said, append(ways, "event "+ps.Event)
	}
	ps.log.Infof("announced release %s by %s: %s", ps.rec.Release, strings.Join(ways, " and "), ps.rec.ManifestURL)
	return nil
}

// lastAnnouncement returns the one that is about to be replaced, or nil.
func (ps *pusher) lastAnnouncement(ctx context.Context, app board.App) (*fleet.Announcement, error) {
	if app.Name == "" {
		return nil, nil
	}
	v, err := readFleet(ctx, app)
	if err != nil {
		return nil, err
	}
	last := v.Announcement
	if last != nil && last.Key() != "" && ps.Key != "" && last.Key() != ps.Key {
		ps.log.Warnf("the last release of %s was announced by key %s, not %s", app.Name, last.Key(), ps.Key)
	}
	return last, nil
}

// readFleet also records a completion that no host saw, as when the last host without the release has left.
func readFleet(ctx context.Context, app board.App) (*board.View, error) {
	v, err := app.View(ctx, fleet.Population{})
	if err != nil {
		return nil, err
	}
	return v, app.NoteCompletion(ctx, v)
}

// write stores the announcement, if there is an app, and the key, if there is one.
func (ps *pusher) write(ctx context.Context, p *plan) error {
	switch {
	case p.app.Name != "":
		return p.app.Announce(ctx, &p.next, ps.rec.ManifestURL, false)
	case ps.Key != "":
		return board.WriteKey(ctx, p.consul, ps.Key, ps.rec.ManifestURL)
	}
	return nil
}

// fire returns the event's ID, by which hosts find the announcement.
func (ps *pusher) fire(ctx context.Context, p *plan) (string, error) {
	id, err := p.consul.Fire(ctx, ps.event())
	if errors.Is(err, consul.ErrEventTooLong) {
		return "", ps.errTooLong()
	}
	if err == nil && p.app.Name != "" {
		sent := job.Event{Source: job.ConsulEvent, Name: ps.Event, ID: id}
		// If this fails, the first host to get the event does it.
		ps.log.Warn(p.app.Update(ctx, p.next.ID, func(an *fleet.Announcement) { an.FillIn(sent) }))
	}
	return id, err
}

// eventFailed withdraws an announcement that nothing else carries.
func (ps *pusher) eventFailed(ctx context.Context, p *plan, before *fleet.Announcement, err error) error {
	if ps.Key != "" {
		return fmt.Errorf("the key %s was written, but: %w", ps.Key, err)
	}
	if p.app.Name != "" {
		ps.log.Warn(p.app.Withdraw(ctx, p.next.ID, before))
	}
	return err
}

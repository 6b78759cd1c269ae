package push

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/stretcher/stretcher/lib/internal/command/hint"
	"github.com/stretcher/stretcher/lib/internal/command/redact"
	"github.com/stretcher/stretcher/lib/internal/fleet"
	"github.com/stretcher/stretcher/lib/internal/fleet/board"
	"github.com/stretcher/stretcher/lib/internal/release/manifest"
	"github.com/stretcher/stretcher/lib/internal/release/trust"
)

func (ps *pusher) rollback(ctx context.Context) error {
	app, v, err := ps.current(ctx, ps.Rollback)
	if err != nil {
		return err
	}
	proven, err := app.Proven(ctx)
	if err != nil {
		return err
	}
	an := v.Announcement
	left, candidates := "release "+an.Release, v.RollbackCandidates(proven)
	if url := unopenedURL(ctx, app, an); url != "" {
		left, candidates = url+" in the key "+an.Key(), upToCurrent(v, proven)
	}
	target, found := ps.pick(ctx, candidates)
	if !found {
		return hint.With(fmt.Errorf("no release of app %s before %s is known to be good", app.Name, an.Release),
			"give st-push the URL of the manifest to go back to")
	}
	ps.log.Infof("going back from %s to %s", left, target.Release)
	if target.Release != an.Release {
		for _, past := range an.Between(target.Release) {
			ps.log.Infof("passed over release %s: %s", past.Release, whyPassedOver(v, past, proven, candidates))
		}
	}
	age := max(time.Since(target.Time), time.Second) // another host's clock may be ahead
	ps.log.Infof("release %s was deployed %s", target.Release, humanize.Time(time.Now().Add(-age)))
	return ps.announceAgain(ctx, an, repeat{release: target.Release, url: target.ManifestURL, rollback: true})
}

// unopenedURL returns a URL that has been put in the announcement's key since, or "". No host has opened an
// announcement for it: none has heard of it yet, or its manifest does not load, or that has no app.
func unopenedURL(ctx context.Context, app board.App, an *fleet.Announcement) string {
	if an.Key() == "" {
		return ""
	}
	entry, err := app.Board.Get(ctx, an.Key())
	if err != nil {
		return "" // a token that may not read the key may not write it either, and the write reports that
	}
	url := redact.URL(strings.TrimSpace(string(entry.Value)))
	if url == an.ManifestURL || an.KeyTrigger().ID == strconv.FormatUint(entry.Version, 10) {
		return ""
	}
	return url
}

// upToCurrent returns the candidates, oldest first, when the current announcement is not what is being left.
func upToCurrent(v *board.View, proven []board.Proven) []board.Proven {
	an := v.Announcement
	at := slices.IndexFunc(proven, func(p board.Proven) bool { return p.Release == an.Release })
	switch {
	case at >= 0 && an.Rollback:
		return proven[:at+1]
	case v.Doubt(time.Now()) == "":
		return append(proven, board.Proven{Release: an.Release, ManifestURL: an.ManifestURL, Time: an.Time})
	default:
		return proven
	}
}

func whyPassedOver(v *board.View, past fleet.Identity, proven, candidates []board.Proven) string {
	same := func(p board.Proven) bool { return p.Release == past.Release }
	switch {
	case past.Doubt != "":
		return past.Doubt
	case slices.ContainsFunc(candidates, same): // pick has no other reason
		return fleet.OnlyCommands
	case v.CommandsOnly() && slices.ContainsFunc(proven, same):
		return "its files are the ones that the hosts have now"
	default:
		return "it is not known to be good"
	}
}

// pick returns the newest candidate that has files. 1.0.0 also listed releases with only commands.
// One whose manifest cannot be read is picked too, so that the error names it.
func (ps *pusher) pick(ctx context.Context, candidates []board.Proven) (board.Proven, bool) {
	for _, candidate := range slices.Backward(candidates) {
		if !ps.hasOnlyCommands(ctx, candidate) {
			return candidate, true
		}
	}
	return board.Proven{}, false
}

func (ps *pusher) hasOnlyCommands(ctx context.Context, p board.Proven) bool {
	if hidesSecret(p.ManifestURL) {
		return false
	}
	data, err := ps.client.ReadAll(ctx, trust.LastingURL(ctx, ps.client, p.Release, p.ManifestURL), manifest.MaxSize)
	if err != nil || manifest.Release(data) != p.Release {
		return false
	}
	m, _, err := manifest.Preview(data)
	return err == nil && m.Src == "" && !manifest.HasVariableSrc(data)
}

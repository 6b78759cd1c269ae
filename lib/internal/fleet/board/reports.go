package board

import (
	"context"
	"strings"
	"time"

	"github.com/stretcher/stretcher/lib/internal/fleet"
)

// maxError keeps the reports of a thousand failed hosts a small reply.
const maxError = 500

func (a App) reportKey(node string) string { return a.key(reportPrefix + node) }

// readReport takes a damaged report for an empty one, so its host shows as missing.
func readReport(entry fleet.Entry) fleet.Report {
	r, err := decode[fleet.Report](entry)
	if err != nil {
		r = fleet.Report{}
	}
	r.Lease, r.Version = entry.Lease, entry.Version
	return r
}

// Report returns a host's report, which is empty if it has made none.
func (a App) Report(ctx context.Context, node string) (fleet.Report, error) {
	entry, err := a.Board.Get(ctx, a.reportKey(node))
	return readReport(entry), err
}

// PutReport stores a host's report, locked by r.Lease if that is set. It returns
// fleet.ErrConflict if that lease has ended, or another one has the report locked.
func (a App) PutReport(ctx context.Context, node string, r fleet.Report) error {
	r.Time = time.Now().UTC()
	if len(r.Error) > maxError {
		r.Error = strings.ToValidUTF8(r.Error[:maxError], "") + "…"
	}
	op := fleet.Op{Verb: fleet.Set, Key: a.reportKey(node), Value: encode(r), Lease: r.Lease}
	if r.Lease != "" {
		op.Verb = fleet.Lock
	}
	return a.Board.Write(ctx, "report", op)
}

// Grant writes slots into the waiters' reports. It does nothing if the leader, the
// announcement or one of those reports has changed since the view was read.
func (a App) Grant(ctx context.Context, v *View, grants []fleet.Grant) error {
	ops := []fleet.Op{
		{Verb: fleet.CheckAt, Key: a.key(announcementKey), Version: v.Announcement.Version},
		{Verb: fleet.CheckLocked, Key: a.key(leaderKey), Lease: v.Leader},
	}
	for _, g := range grants[:min(len(grants), fleet.MaxOps-len(ops))] {
		r := v.Reports[g.Node].Granted(g)
		ops = append(ops, fleet.Op{Verb: fleet.SetIf, Key: a.reportKey(g.Node), Version: r.Version, Value: encode(r)})
	}
	return ignoreConflict(a.Board.Write(ctx, "grant slots", ops...))
}

// Lead makes a waiter the one that grants slots, unless another already is.
func (a App) Lead(ctx context.Context, node, lease string) error {
	op := fleet.Op{Verb: fleet.Lock, Key: a.key(leaderKey), Value: []byte(node), Lease: lease}
	return ignoreConflict(a.Board.Write(ctx, "elect a leader", op))
}

// Resign lets another waiter lead.
func (a App) Resign(ctx context.Context, lease string) error {
	op := fleet.Op{Verb: fleet.Unlock, Key: a.key(leaderKey), Lease: lease}
	return ignoreConflict(a.Board.Write(ctx, "resign as leader", op))
}

package steer

import (
	"slices"

	"github.com/stretcher/stretcher/lib/cli"
)

// Verbs describes each verb, for the man page and the completions.
func (Options) Verbs() []cli.Verb {
	const app, appAndHost = "[<app>]", "<app> <host>"
	announces := func(more ...string) []string {
		return append(more, "key", "event", "node", "service", "tag", "allow-empty", "allow-missing", "reuse-key")
	}
	reason := []string{"reason"}
	return []cli.Verb{
		{Name: "approve", Operands: app, Help: "Pass a pause, or end a bake early. Not on a channel."},
		{Name: "halt", Operands: app, Help: "Stop a rollout or a paused release. Hosts that hold a slot finish."},
		{
			Name: "resume", Operands: app, Takes: announces("once"),
			Help: "Announce the release again, for the hosts that lack it. A pause stays.",
		},
		{
			Name: "rollback", Operands: app, Takes: announces("to", "force", "dry-run"),
			Help: "Announce an earlier release, without canaries.",
		},
		{
			Name: "restart", Operands: app, Takes: announces(),
			Help: "Run the live release's hooks and health check on each host, in turns. Not on a channel.",
		},
		{
			Name: "freeze", Operands: app, Needs: reason, Takes: []string{"until"},
			Help: "Refuse new releases. A rollback and a restart still work.",
		},
		{Name: "thaw", Operands: app, Help: "End a freeze."},
		{
			Name: "hold", Operands: appAndHost, Needs: reason, Takes: []string{"force"},
			Help: "Make one host keep what it has.",
		},
		{Name: "unhold", Operands: appAndHost, Help: "End a hold, and let the host catch up."},
		{Name: "forget", Operands: appAndHost, Help: "Stop waiting for a host that is gone for good."},
		{Name: "log", Operands: app, Help: "Show who did what, and how it ended."},
	}
}

func (o Options) verbsThatTake(flag string) (names []string) {
	for _, v := range o.Verbs() {
		if slices.Contains(v.Takes, flag) {
			names = append(names, v.Name)
		}
	}
	return names
}

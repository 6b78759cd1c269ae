package manifest

import (
	"maps"

	"gopkg.in/yaml.v3"

	"github.com/stretcher/stretcher/lib/job"
)

// decode lists the keys of a manifest. A new key needs a line here, a field in
// job.Manifest and, if not every value will do, a check in Validate.
func (d *document) decode(root *yaml.Node) (*job.Manifest, error) {
	m := new(job.Manifest)
	var env map[string]string
	err := d.block(keys{
		"src":           word(d, &m.Src),
		"checksum":      word(d, &m.Checksum),
		"dest":          word(d, &m.Dest),
		"dest_mode":     d.destMode(m),
		"excludes":      d.patterns(&m.Excludes),
		"exclude_from":  word(d, &m.ExcludeFrom),
		"sync_strategy": word(d, &m.SyncStrategy),
		"env":           d.variables(&env),
		"app":           word(d, &m.App),
		labelsKey:       d.labels(&m.Labels),
		"rollout": optional(d, &m.Rollout, func(r *job.Rollout) keys {
			return keys{
				"service":              word(d, &r.Service),
				"tag":                  word(d, &r.Tag),
				"zone_key":             word(d, &r.ZoneKey),
				"max_unavailable":      d.limit(&r.MaxUnavailable),
				"min_healthy_per_zone": d.count(&r.MinHealthyPerZone),
				"canary":               d.canary(r),
				"bake":                 d.bake(r),
				"max_failures":         d.countOrZero(&r.MaxFailures),
				"drain":                d.durationIfGiven(&r.Drain),
				"timeout":              d.duration(&r.Timeout),
			}
		}),
		"keep":     d.count(&m.Keep),
		"shared":   d.paths(&m.Shared),
		"rollback": word(d, &m.Rollback),
		"health":   optional(d, &m.Health, d.healthKeys),
		"commands": d.block(keys{
			"pre":      d.hooks(&m.Commands, job.PreHooks),
			"post":     d.hooks(&m.Commands, job.PostHooks),
			"success":  d.hooks(&m.Commands, job.SuccessHooks),
			"failure":  d.hooks(&m.Commands, job.FailureHooks),
			"rollback": d.hooks(&m.Commands, job.RollbackHooks),
			"env":      d.variables(&m.Commands.Env),
			"timeout":  d.duration(&m.Commands.Timeout),

			"report_lines": d.countOrZero(&m.Commands.ReportLines),
		}),
	})("", root)
	if len(env) > 0 {
		maps.Copy(env, m.Commands.Env)
		m.Commands.Env = env
	}
	return m, err
}

// misplaced maps keys that are at the wrong depth, or have a wrong name, to the key that was meant.
// Ignoring one of them would skip a hook or delete a protected file.
var misplaced = map[string]string{
	"pre":                    "commands.pre",
	"post":                   "commands.post",
	"success":                "commands.success",
	"failure":                "commands.failure",
	"hooks":                  "commands",
	"strategy":               "sync_strategy",
	"commands.before":        "commands.pre",
	"commands.after":         "commands.post",
	"healthcheck":            "health",
	"health_check":           "health",
	"keep_releases":          "keep",
	"commands.health":        "health",
	"commands.keep":          "keep",
	"commands.shared":        "shared",
	"health.rollback":        "rollback",
	"commands.app":           "app",
	"commands.rollout":       "rollout",
	"rollout.app":            "app",
	"rollout.health":         "health",
	"rollout.rollback":       "rollback",
	"max_unavailable":        "rollout.max_unavailable",
	"min_healthy_per_zone":   "rollout.min_healthy_per_zone",
	"canary":                 "rollout.canary",
	"commands.once":          "once, beside a hook's run",
	"commands.irreversible":  "irreversible, beside a hook's run",
	"commands.src":           "src",
	"commands.checksum":      "checksum",
	"commands.dest":          "dest",
	"commands.dest_mode":     "dest_mode",
	"commands.exclude":       "excludes",
	"commands.excludes":      "excludes",
	"commands.exclude_from":  "exclude_from",
	"commands.sync_strategy": "sync_strategy",
}

func (d *document) destMode(m *job.Manifest) setter {
	return func(key string, n *yaml.Node) error {
		err := d.mode(&m.DestMode)(key, n)
		m.DestModeGiven = m.DestMode != nil && *m.DestMode == defaultMode
		return err
	}
}

package consul

import (
	"encoding/json"
	"errors"
	"strings"

	"github.com/hashicorp/consul/api"

	"github.com/stretcher/stretcher/lib/internal/command/hint"
	"github.com/stretcher/stretcher/lib/internal/fleet"
)

// gossipCheck is the check that fails while the other agents cannot reach a node.
const gossipCheck = "serfHealth"

// ErrNoInstance reports JSON that does not describe an instance.
var ErrNoInstance = errors.New("not a Consul service instance")

// DecodeInstance reads one item of a saved reply from /v1/health/service.
func DecodeInstance(text []byte) (fleet.Instance, error) {
	var entry struct {
		api.ServiceEntry
		ServiceName string // only in a reply from /v1/catalog/service
	}
	err := json.Unmarshal(text, &entry)
	switch {
	case entry.ServiceName != "":
		return fleet.Instance{}, hint.With(errors.New("this Consul reply lacks the health of each instance"),
			"run: curl -s localhost:8500/v1/health/service/%s | st-spread", entry.ServiceName)
	case entry.Node == nil || entry.Service == nil:
		return fleet.Instance{}, ErrNoInstance
	default:
		return instanceOf(&entry.ServiceEntry), err
	}
}

func instanceOf(e *api.ServiceEntry) fleet.Instance {
	return fleet.Instance{
		ID: e.Service.ID, Service: e.Service.Service, Tags: e.Service.Tags,
		Node: e.Node.Node, NodeMeta: e.Node.Meta, Checks: checksOf(e.Checks),
	}
}

func checksOf(listed api.HealthChecks) []fleet.Check {
	var checks []fleet.Check
	for _, c := range listed {
		if c != nil {
			checks = append(checks, fleet.Check{
				ID: c.CheckID, Instance: c.ServiceID, Kind: kindOf(c.CheckID, c.Type), Status: c.Status, Notes: c.Notes,
			})
		}
	}
	return checks
}

func kindOf(id, checkType string) fleet.CheckKind {
	switch {
	case id == gossipCheck:
		return fleet.Reachable
	case id == api.NodeMaint || strings.HasPrefix(id, api.ServiceMaintPrefix):
		return fleet.Maintenance
	case checkType == "alias":
		return fleet.Alias
	default:
		return fleet.Probe
	}
}

package spread

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/stretcher/stretcher/lib/internal/command/hint"
	"github.com/stretcher/stretcher/lib/internal/command/logging"
	"github.com/stretcher/stretcher/lib/internal/fleet"
	"github.com/stretcher/stretcher/lib/internal/fleet/consul"
	"github.com/stretcher/stretcher/lib/spread/internal/cluster"
	"github.com/stretcher/stretcher/lib/spread/internal/dump"
)

const (
	kubectlCommand = "kubectl get nodes,deployments,replicasets,statefulsets,pods -A -o json | st-spread"
	consulCommand  = "curl -s localhost:8500/v1/health/service/NAME | st-spread"
)

// input is either a cluster or the instances of Consul services.
type input struct {
	cluster   *cluster.Cluster
	instances []fleet.Instance
}

type object struct {
	kubernetes *cluster.Object
	instance   *fleet.Instance
}

func read(stdin io.Reader, log *logging.Logger) (input, error) {
	var in input
	builder := cluster.NewBuilder()
	notes, err := dump.Read(stdin, decode, func(o object) error {
		if o.instance != nil {
			in.instances = append(in.instances, *o.instance)
			return nil
		}
		return builder.Add(o.kubernetes)
	})
	for _, note := range notes {
		log.Warnf("%s", note)
	}
	if err == nil {
		in.cluster = builder.Cluster()
		err = in.check()
	}
	if err == nil {
		return in, nil
	}
	if hint.Of(err) == "" {
		err = hint.With(err, "run: %s\n   or: %s", kubectlCommand, consulCommand)
	}
	return in, fmt.Errorf("read stdin: %w", err)
}

func (in input) check() error {
	switch nodes, pods := len(in.cluster.Nodes), in.cluster.Pods; {
	case in.instances != nil && nodes+pods > 0:
		return errors.New("it mixes Kubernetes objects and Consul instances")
	case in.instances != nil:
		return nil
	case nodes+pods == 0:
		return errors.New("it has no nodes, no pods and no Consul instances")
	case nodes == 0:
		return hint.With(errors.New("it has no nodes"), "run: %s", kubectlCommand)
	case pods == 0:
		return hint.With(errors.New("it has no pods"), "run: %s", kubectlCommand)
	}
	return nil
}

// decode reads an object that has no kind as an item of a Consul reply.
func decode(text []byte, listKind string) (object, error) {
	o, err := cluster.Decode(text, listKind)
	if err == nil && o.Kind == "Status" {
		var status struct{ Status, Message string }
		if json.Unmarshal(text, &status) == nil && status.Status == "Failure" {
			return object{}, fmt.Errorf("the API server refused a request: %s", status.Message)
		}
	}
	if err != nil || o.Kind != "" {
		return object{kubernetes: o}, err
	}
	instance, err := consul.DecodeInstance(text)
	if errors.Is(err, consul.ErrNoInstance) {
		return object{}, dump.ErrNoKind
	}
	return object{instance: &instance}, err
}

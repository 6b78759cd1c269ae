# What a host needs for rollouts, restarts and once hooks, beside host.hcl.
session "NODE" { policy = "write" }                                 # shows that it lives
key "stretcher/v1/web/control/leader" { policy = "write" }
key "stretcher/v1/web/control/once" { policy = "write" }            # once and irreversible hooks
key_prefix "stretcher/v1/web/hosts/" { policy = "write" }           # the leader grants slots there
key "stretcher/v1/-services/web" { policy = "write" }               # lists the apps that share the service
key_prefix "stretcher/v1/" { policy = "list" }                      # to count those apps' slots
service "web" { policy = "write" }                                  # maintenance mode; only with drain

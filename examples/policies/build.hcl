# The build host: st-push, and st-status after it.
key "deploy/web" { policy = "write" }                               # --key
event "deploy" { policy = "write" }                                 # --event
key "stretcher/v1/web/control/announcement" { policy = "write" }
key "stretcher/v1/web/completed" { policy = "write" }
key "stretcher/v1/web/control/orders" { policy = "write" }          # --paused
key "stretcher/v1/web/log" { policy = "write" }                     # who pushed what
key_prefix "stretcher/v1/web/" { policy = "list" }
service "web" { policy = "read" }
node_prefix "" { policy = "read" }

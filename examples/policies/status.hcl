# st-status and st-fleet log. They can change nothing.
key "deploy/web" { policy = "read" }                                # to notice a write that no host has reported
key_prefix "stretcher/v1/web/" { policy = "list" }
service "web" { policy = "read" }
node_prefix "" { policy = "read" }

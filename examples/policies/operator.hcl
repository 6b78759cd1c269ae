# A person who steers: st-fleet, and st-status after it.
key "deploy/web" { policy = "write" }                               # to announce again, if a key carries releases
event "deploy" { policy = "write" }                                 # or if an event does
key "stretcher/v1/web/control/announcement" { policy = "write" }
key "stretcher/v1/web/control/orders" { policy = "write" }          # approve, freeze, hold, forget
key "stretcher/v1/web/control/once" { policy = "write" }            # resume --once
key_prefix "stretcher/v1/web/hosts/" { policy = "write" }           # forget
key "stretcher/v1/web/completed" { policy = "write" }
key "stretcher/v1/web/log" { policy = "write" }
key_prefix "stretcher/v1/web/" { policy = "list" }
service "web" { policy = "read" }
node_prefix "" { policy = "read" }

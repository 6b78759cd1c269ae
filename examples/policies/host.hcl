# A host that reports its deploys. Put in its node name, the app and the key.
key "deploy/web" { policy = "read" }                                # the watch
agent "NODE" { policy = "read" }                                    # its node name
key "stretcher/v1/web/hosts/NODE" { policy = "write" }              # its report
key "stretcher/v1/web/control/announcement" { policy = "write" }    # after a bare consul event or kv put
key "stretcher/v1/web/completed" { policy = "write" }               # the last host records the release
key_prefix "stretcher/v1/web/" { policy = "list" }                  # to tell that it is the last
key "stretcher/v1/" { policy = "list" }                             # to find its app if a manifest does not load
service "web" { policy = "read" }
node_prefix "" { policy = "read" }

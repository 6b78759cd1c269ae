# st-prune. It changes nothing in Consul. Repeat both lines for each app that has releases in the folder.
key "deploy/web" { policy = "read" }                                # what the key announces
key_prefix "stretcher/v1/web/" { policy = "list" }                  # the announcement, the reports, the proven releases

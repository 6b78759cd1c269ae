#!/bin/sh
# The publish step of a CI job. It exits 0 only once every host runs the build.
#
#   publish.sh BUILD_DIR MANIFEST STORE KEY
#
# It needs the store's credentials, CONSUL_HTTP_ADDR, and CONSUL_HTTP_TOKEN if ACLs are on. To sign the
# manifest, set STRETCHER_SECRET_KEY. A failure travels down the pipe, so no pipefail is needed.
st-pack "$1" --manifest "$2" --to "$3" --exclude .git | st-push --key "$4" | st-status --wait

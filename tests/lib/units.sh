# shellcheck shell=bash
# Reads the packaged systemd units.

# unit_setting UNIT@INSTANCE NAME: prints a setting, with its lines joined and systemd's escapes undone.
unit_setting() {
	instance=${1#*@} name=$2 perl -0ne 's/\\\n/ /g; s/%i/$ENV{instance}/g; s/\$\$/\$/g; print /^$ENV{name}=-?(.*)/m' \
		"$TESTS/../packaging/${1%@*}@.service"
}

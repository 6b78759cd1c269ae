# shellcheck shell=bash
# Mounts, for a script that has a mount namespace of its own and says so in PRIVATE_MOUNTS.

need_mounts() { [ -n "${PRIVATE_MOUNTS:-}" ] || skip "needs a mount namespace"; }

# mount_at DIR MOUNT_ARG...
mount_at() {
	need_mounts
	[ -e "$1" ] || mkdir -p "$1"
	mount "${@:2}" "$1"
	defer "umount -l '$WORK/$1'"
}

mount_tmpfs() { mount_at "$1" -t tmpfs -o "mode=755,size=${2:-8m}" tmpfs; }

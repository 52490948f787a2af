#!/bin/sh
# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# hosts.sh LINE...: make these lines and localhost the only names. The host's own names are of
# no use without a route out, and one of them may be a node's.
set -eu
rm -f /etc/hosts
printf '%s\n' '127.0.0.1 localhost' '::1 localhost' "$@" >/etc/hosts

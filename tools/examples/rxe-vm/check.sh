#!/bin/sh
# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# Build here, and test on two machines. Arguments go to rxe-vm: ./check.sh --kernel 7.3
set -eu
cd "$(dirname "$0")"
make
exec rxe-vm --nodes 2 --nvdimm 64M --timeout 5m "$@" -- ./node.sh

#!/bin/sh
# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# Both machines run this. The end of node 0 ends the other.
case $RXE_NODE in
0) exec ./mailbox put node1 "hello from node0" ;;
1) exec ./mailbox serve node1 "$RXE_DAX" ;;
esac

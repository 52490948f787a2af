# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
CFLAGS ?= -O2 -Wall -Wextra
LDLIBS = -lrdmacm -libverbs

# Debian 12's rdma-core cannot post a FLUSH.
CPPFLAGS += $(shell echo 'void *call = ibv_wr_flush;' | \
	$(CC) -include infiniband/verbs.h -fsyntax-only -xc - 2>/dev/null && echo -DHAVE_FLUSH)

mailbox: mailbox.c

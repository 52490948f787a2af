/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* Memory for outgoing batches. */
#ifndef RXE_NET_BUFFER_H
#define RXE_NET_BUFFER_H

#include <linux/skbuff.h>

#define RXE_MAX_BUFFER SKB_WITH_OVERHEAD(SZ_64K)

/* With bottom halves off: an skb with @size bytes of room that start a cache line, or NULL. */
struct sk_buff *rxe_buffer_alloc(u32 size);
/*
 * Turns all after the first @headers bytes into a page fragment, where that is possible.
 * Segmentation shares a fragment among the packets, but copies linear data.
 */
void rxe_buffer_make_paged(struct sk_buff *skb, u32 headers);
void rxe_buffers_exit(void);

#endif

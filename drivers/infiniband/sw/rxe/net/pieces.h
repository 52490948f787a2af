/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/*
 * A walk over the pieces of memory that hold an skb's data. A batch that GRO has built has one
 * piece for each packet, and skb_header_pointer() would search from the start for each.
 */
#ifndef RXE_NET_PIECES_H
#define RXE_NET_PIECES_H

#include <compat/copy.h>
#include <linux/skbuff.h>

struct rxe_pieces {
	const struct sk_buff *part;	/* the skb, or a member of its list */
	const struct sk_buff *next_part;
	unsigned int next_frag;
	const u8 *bytes;	/* the present piece, or NULL if it cannot be read in place */
	u32 start, end;		/* the piece's byte range in the skb */
};

static inline struct rxe_pieces rxe_pieces_of(const struct sk_buff *skb)
{
	return (struct rxe_pieces){
		.part = skb,
		.next_part = skb_shinfo(skb)->frag_list,
		.bytes = skb->data,
		.end = skb_headlen(skb),
	};
}

static __always_inline bool rxe_pieces_advance(struct rxe_pieces *walk)
{
	const struct skb_shared_info *info = skb_shinfo(walk->part);

	walk->start = walk->end;
	if (walk->next_frag < info->nr_frags) {
		const skb_frag_t *frag = &info->frags[walk->next_frag++];

		/* A shared page may be a user's, and change after it was checked. */
		walk->bytes = info->flags & SKBFL_ALL_ZEROCOPY ? NULL : skb_frag_address_safe(frag);
		walk->end += skb_frag_size(frag);
		return true;
	}
	if (!walk->next_part || skb_has_frag_list(walk->next_part))
		return false;
	walk->part = walk->next_part;
	walk->next_part = walk->part->next;
	walk->next_frag = 0;
	walk->bytes = walk->part->data;
	walk->end += skb_headlen(walk->part);
	return true;
}

/* The @size bytes at @offset, or NULL if they have to be copied. @offset must never decrease. */
static __always_inline const u8 *rxe_pieces_find(struct rxe_pieces *walk, u32 offset, u32 size)
{
	while (offset >= walk->end)
		if (!rxe_pieces_advance(walk))
			return NULL;
	if (!walk->bytes || size > walk->end - offset)
		return NULL;
	return walk->bytes + (offset - walk->start);
}

/* Copies the @size bytes at @offset. False if one of their pieces cannot be read in place. */
static __always_inline bool rxe_pieces_copy(struct rxe_pieces *walk, u32 offset, u8 *to, u32 size)
{
	while (size) {
		const u8 *from = rxe_pieces_find(walk, offset, 1);
		u32 part = min(size, walk->end - offset);

		if (!from)
			return false;
		rxe_copy(to, from, part);
		to += part;
		offset += part;
		size -= part;
	}
	return true;
}

#endif

// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/*
 * Each CPU cuts buffers from a few large pages, and returns to a page once its
 * skbs are all gone. That spares each batch a high-order atomic allocation,
 * and the clearing of it: with alloc_skb() a 64 KiB WRITE takes 12% more
 * instructions in `make bench`.
 */
#include "net/buffer.h"

#define BLOCK_BYTES	SZ_64K
/*
 * A NIC keeps its skbs until it reports them sent, by when a whole window may be out. So a CPU may
 * come to hold 1 MiB, which it keeps until the module is unloaded.
 */
#define BLOCKS		16

struct pool {
	struct page *blocks[BLOCKS];
	unsigned int in_use;
	u32 left;
};

static DEFINE_PER_CPU(struct pool, pools);

/*
 * The first block that is free, so that a light load keeps to a few. Failing that, an empty slot;
 * and failing that, each slot in turn.
 */
static unsigned int choose_block(const struct pool *pool)
{
	unsigned int slot = (pool->in_use + 1) % BLOCKS;

	for (unsigned int i = 0; i < BLOCKS; i++) {
		if (!pool->blocks[i])
			slot = i;
		else if (page_count(pool->blocks[i]) == 1)
			return i;
	}
	return slot;
}

static bool next_block(struct pool *pool)
{
	struct page **block;

	pool->in_use = choose_block(pool);
	block = &pool->blocks[pool->in_use];
	if (*block && page_count(*block) == 1) {
		/* Order our writes after the reads of the page's last other user. */
		smp_acquire__after_ctrl_dep();
	} else {
		if (*block)
			put_page(*block);
		*block = alloc_pages(GFP_NOWAIT | __GFP_COMP | __GFP_NOWARN | __GFP_NOMEMALLOC,
				     get_order(BLOCK_BYTES));
	}
	pool->left = *block ? BLOCK_BYTES : 0;
	return *block;
}

struct sk_buff *rxe_buffer_alloc(u32 size)
{
	u32 whole = SKB_DATA_ALIGN(size) + SKB_DATA_ALIGN(sizeof(struct skb_shared_info));
	struct pool *pool = this_cpu_ptr(&pools);
	struct sk_buff *skb;
	struct page *block;

	lockdep_assert_in_softirq();

	if (pool->left < whole && !next_block(pool))
		return alloc_skb(size, GFP_ATOMIC | __GFP_NOWARN);
	block = pool->blocks[pool->in_use];
	skb = napi_build_skb(page_address(block) + BLOCK_BYTES - pool->left, whole);
	if (skb) {
		get_page(block);
		pool->left -= whole;
	}
	return skb;
}

/*
 * The fragment is the skb's own tailroom. If the stack later linearises the skb, it copies each
 * byte onto itself, which is harmless.
 */
void rxe_buffer_make_paged(struct sk_buff *skb, u32 headers)
{
	u32 size = skb->len - headers;
	struct page *block;

	if (!skb->head_frag)
		return;
	block = virt_to_head_page(skb->head);
	get_page(block);
	skb_set_tail_pointer(skb, headers);
	skb_fill_page_desc(skb, 0, block, skb_tail_pointer(skb) - (u8 *)page_address(block), size);
	skb->data_len = size;
}

void rxe_buffers_exit(void)
{
	int cpu;

	for_each_possible_cpu(cpu)
		for (int i = 0; i < BLOCKS; i++)
			if (per_cpu(pools, cpu).blocks[i])
				put_page(per_cpu(pools, cpu).blocks[i]);
}

// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include <linux/vmalloc.h>
#include <rdma/uverbs_ioctl.h>

#include "verbs/refuse.h"
#include "verbs/ring.h"

/* It owns the buffer, since an mmap() may still be at work when the ring goes. */
struct mapping {
	struct rdma_user_mmap_entry entry;
	void *buffer;
};

static int offer_to_user(struct rxe_ring *ring, size_t size, struct ib_udata *udata,
			 struct mminfo *info)
{
	struct ib_ucontext *context = container_of(udata, struct uverbs_attr_bundle,
						   driver_udata)->context;
	struct mapping *mapping = kzalloc(sizeof(*mapping), GFP_KERNEL_ACCOUNT);
	int err;

	if (!mapping)
		return -ENOMEM;
	mapping->buffer = ring->buf;
	err = rdma_user_mmap_entry_insert(context, &mapping->entry, size);
	if (err) {
		kfree(mapping);
		return err;
	}
	ring->mapping = &mapping->entry;
	*info = (struct mminfo){ .offset = rdma_user_mmap_get_offset(ring->mapping), .size = size };
	return 0;
}

int rxe_ring_create(struct rxe_ring *ring, u32 entries, size_t entry_size, struct ib_udata *udata,
		    struct mminfo *info)
{
	size_t size;

	*ring = (struct rxe_ring){
		.mask = roundup_pow_of_two(entries + 1) - 1,
		.shift = order_base_2(entry_size),
	};
	size = PAGE_ALIGN(sizeof(*ring->buf) + ((size_t)(ring->mask + 1) << ring->shift));
	ring->buf = __vmalloc(size, GFP_KERNEL_ACCOUNT | __GFP_ZERO | __GFP_NOWARN |
				    __GFP_RETRY_MAYFAIL);
	if (!ring->buf)
		return -ENOMEM;
	ring->buf->log2_elem_size = ring->shift;
	ring->buf->index_mask = ring->mask;
	return udata ? offer_to_user(ring, size, udata, info) : 0;
}

void rxe_ring_destroy(struct rxe_ring *ring)
{
	if (ring->mapping)
		rdma_user_mmap_entry_remove(ring->mapping);
	else
		vfree(ring->buf);
}

void rxe_ring_replace(struct rxe_ring *ring, struct rxe_ring *fresh, u32 first, u32 count)
{
	for (u32 i = 0; i < count; i++) {
		memcpy(rxe_ring_slot(fresh, i), rxe_ring_slot(ring, first + i), BIT(ring->shift));
		rxe_ring_produce(fresh);
	}
	swap(*ring, *fresh);
}

int rxe_reply(struct ib_udata *udata, const void *response, size_t size)
{
	if (!udata)
		return 0;
	return udata->outlen < size ? -EINVAL : ib_copy_to_udata(udata, (void *)response, size);
}

static int map_ring(struct ib_ucontext *context, struct vm_area_struct *vma)
{
	struct rdma_user_mmap_entry *entry = rdma_user_mmap_entry_get(context, vma);
	void *buffer;
	int err = 0;

	if (!entry)
		return rxe_refuse_if(RXE_CALL(context->device, mmap, true), -EINVAL);
	buffer = container_of(entry, struct mapping, entry)->buffer;
	for (size_t at = 0; at < entry->npages * PAGE_SIZE && !err; at += PAGE_SIZE)
		err = vm_insert_page(vma, vma->vm_start + at, vmalloc_to_page(buffer + at));
	rdma_user_mmap_entry_put(entry);
	return err;
}

static void free_mapping(struct rdma_user_mmap_entry *entry)
{
	struct mapping *mapping = container_of(entry, struct mapping, entry);

	vfree(mapping->buffer);
	kfree(mapping);
}

const struct ib_device_ops rxe_ring_ops = {
	.mmap = map_ring,
	.mmap_free = free_mapping,
};

// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Registering regions, and allocating windows. */
#include <compat/kernel.h>

#include "mem/access.h"
#include "mem/medium.h"
#include "verbs/objects.h"

#define KNOWN_ACCESS								\
	(IB_ACCESS_LOCAL_WRITE | RXE_ACCESS_REMOTE | IB_ACCESS_MW_BIND |	\
	 IB_ZERO_BASED | IB_ACCESS_ON_DEMAND | IB_ACCESS_HUGETLB | IB_ACCESS_OPTIONAL)

struct rxe_mw {
	struct ib_mw ibmw;
	struct rxe_key *key;
};

static int check_persistence(const struct rxe_call *call, const struct rxe_key *key, u64 start)
{
	struct rxe_device *dev = to_rxe_device(call->ibdev);
	/* librpma takes EOPNOTSUPP as its cue to register on demand. */
	bool lacks_flag = rxe_region_is_on_demand(key->region) && !key->region->refusal &&
			  !(key->access & IB_ACCESS_ON_DEMAND);

	if (!(key->access & RDMA_ACCESS_FLUSH_PERSISTENT))
		return 0;
	if (!key->region->refusal && rxe_media_have_bad_blocks(&key->region->media)) {
		key->region->refusal = RXE_REFUSAL_BAD_BLOCKS;
		key->region->refused_at = start;
	}
	if (!key->region->refusal && !lacks_flag)
		return 0;
	rxe_count(dev->port.link.stats, persistent_refused);
	guard(mutex)(&dev->lock);
	dev->refusal = key->region->refusal ?: RXE_REFUSAL_NEEDS_ON_DEMAND;
	dev->refused_thread = current->pid;
	/* Anyone may read this, so it gives no address away. */
	dev->refused_page = (key->region->refused_at >> PAGE_SHIFT) - (start >> PAGE_SHIFT);
	return rxe_refuse(call, lacks_flag ? -EOPNOTSUPP : -EINVAL,
			  RXE_FACTS(not_persistent, dev->refusal, dev->refused_page));
}

static int refuse_region(const struct rxe_call *call, const struct rxe_key *key, u64 start)
{
	bool pins = call->is_user && !(key->access & IB_ACCESS_ON_DEMAND);
	struct rxe_facts *facts = RXE_FACTS(verb_failed);
	int err = PTR_ERR(key->region);

	if (pins && err == -EFAULT)
		facts->cause = RXE_CAUSE_bad_buffer;
	else if (pins && err == -EOPNOTSUPP)
		facts->cause = RXE_CAUSE_needs_on_demand;
	else if (pins && (err == -EPERM || err == -ENOMEM) &&
		 !ns_capable_noaudit(&init_user_ns, CAP_IPC_LOCK) &&
		 rlimit(RLIMIT_MEMLOCK) != RLIM_INFINITY)
		*facts = *RXE_FACTS(memlock, rlimit(RLIMIT_MEMLOCK));
	facts->address = start;
	facts->length = key->length;
	return rxe_refuse(call, err, facts);
}

/* Gives @key its owner, and publishes a copy. */
static struct rxe_key *create_key(const struct rxe_call *call, struct ib_pd *pd, struct rxe_key *key)
{
	key->pd = pd;
	key->user = call->is_user ? current_euid() : INVALID_UID;
	return rxe_key_create(&rxe_port_of(pd->device)->keys, key,
			      rxe_terms_of_caller(call->is_user).checks & RXE_CHECK_WIDE_NUMBERS);
}

static int show_to_lab(const struct rxe_call *call, const struct rxe_key *key, u64 start)
{
	struct rxe_region *region = key->region;

	if (RXE_LAB && !region->refusal) {
		region->area = rxe_area_open(&rxe_port_of(call->ibdev)->link.watch, start, key->length);
		if (!region->area)
			return -ENOMEM;
	}
	if (rxe_terms_of_caller(call->is_user).checks & RXE_CHECK_MAPPING)
		return rxe_region_watch_mapping(region);
	return 0;
}

/* Takes over @key->region, which may be an error. */
static struct ib_mr *create_mr(struct ib_pd *pd, struct rxe_key *key, u64 start)
{
	const struct rxe_call *call = RXE_CALL(pd->device, reg_mr, pd->uobject);
	struct rxe_mr *mr = NULL;
	int err;

	if (IS_ERR(key->region))
		return ERR_PTR(refuse_region(call, key, start));
	err = check_persistence(call, key, start) ?:
	      rxe_refuse_if(call, show_to_lab(call, key, start)) ?: rxe_admit(call, RXE_OBJECT_MR);
	if (err)
		goto destroy;
	mr = kzalloc(sizeof(*mr), GFP_KERNEL_ACCOUNT);
	if (mr)
		mr->key = create_key(call, pd, key);
	if (mr && mr->key) {
		mr->region = key->region;
		mr->ibmr.lkey = mr->key->value;
		mr->ibmr.rkey = mr->key->value;
		if (RXE_LAB && mr->region->area)
			rxe_area_set_key(mr->region->area, mr->ibmr.rkey);
		return &mr->ibmr;
	}
	err = rxe_refuse_if(call, -ENOMEM);
	rxe_dismiss(pd->device, RXE_OBJECT_MR);
destroy:
	kfree(mr);
	rxe_region_destroy(key->region);
	return ERR_PTR(err);
}

static struct ib_mr *reg_user_mr(struct ib_pd *pd, u64 start, u64 length, u64 iova, int access,
				 RXE_REG_MR_LAST_PARAMETERS)
{
	struct rxe_key key = {
		.access = access | RXE_ACCESS_LOCAL_READ,
		.va = access & IB_ZERO_BASED ? 0 : iova,
		.length = length,
		.offset = offset_in_page(start),
	};

	if (access & ~KNOWN_ACCESS)
		return ERR_PTR(rxe_refuse(RXE_CALL(pd->device, reg_mr, true), -EOPNOTSUPP,
					  RXE_FACTS(unsupported, access & ~KNOWN_ACCESS)));
	/* A pinned page cache is never persistent, but the refusal should say what would be. */
	if (access & IB_ACCESS_ON_DEMAND ||
	    (access & RDMA_ACCESS_FLUSH_PERSISTENT && rxe_address_is_cached(start)))
		key.region = rxe_region_on_demand(start, length, access);
	else
		key.region = rxe_region_pin(pd->device, start, length, access);
	return create_mr(pd, &key, start);
}

static struct ib_mr *get_dma_mr(struct ib_pd *pd, int access)
{
	struct rxe_key key = {
		.access = access | RXE_ACCESS_LOCAL_READ,
		.length = U64_MAX,
		.region = rxe_region_dma(),
	};

	return create_mr(pd, &key, 0);
}

static struct ib_mr *alloc_mr(struct ib_pd *pd, enum ib_mr_type type, u32 max_pages)
{
	const struct rxe_call *call = RXE_CALL(pd->device, reg_mr, false);
	struct rxe_key key = { .kind = RXE_KEY_FAST };

	if (type != IB_MR_TYPE_MEM_REG)
		return ERR_PTR(rxe_refuse(call, -EINVAL, RXE_FACTS(unsupported, type)));
	if (rxe_check_limit(call, RXE_LIMIT_PAGES, max_pages, 0, RXE_MAX_FAST_PAGES))
		return ERR_PTR(-EINVAL);
	key.region = rxe_region_fast(max_pages);
	return create_mr(pd, &key, 0);
}

static int add_page(struct ib_mr *ibmr, u64 address)
{
	struct rxe_region *region = to_rxe_mr(ibmr)->region;

	if (region->num_pages == region->max_pages)
		return -ENOMEM;
	region->pages[region->num_pages++] = (void *)(uintptr_t)address;
	return 0;
}

/* The consumer has no access in flight through this region, so it needs no lock. */
static int map_mr_sg(struct ib_mr *ibmr, struct scatterlist *sg, int count, unsigned int *offset)
{
	struct rxe_region *region = to_rxe_mr(ibmr)->region;

	region->num_pages = 0;
	region->page_shift = ilog2(ibmr->page_size);
	return ib_sg_to_pages(ibmr, sg, count, offset, add_page);
}

static int dereg_mr(struct ib_mr *ibmr, struct ib_udata *udata)
{
	struct rxe_mr *mr = to_rxe_mr(ibmr);

	if (rxe_key_destroy(&rxe_port_of(ibmr->device)->keys, mr->key))
		return rxe_refuse(RXE_CALL(ibmr->device, dereg_mr, udata), -EINVAL, RXE_FACTS(in_use));
	rxe_region_destroy(mr->region);
	rxe_dismiss(ibmr->device, RXE_OBJECT_MR);
	kfree(mr);
	return 0;
}

/* It is always done before the call returns, as IBV_ADVISE_MR_FLAG_FLUSH asks. */
static int advise_mr(struct ib_pd *pd, enum ib_uverbs_advise_mr_advice advice, u32 flags,
		     struct ib_sge *sges, u32 count, struct uverbs_attr_bundle *attrs)
{
	const struct rxe_call *call = RXE_CALL(pd->device, advise_mr, attrs);
	struct rxe_accessor acc = { .keys = &rxe_port_of(pd->device)->keys, .pd = pd };
	u32 access = RXE_ACCESS_LOCAL_READ;
	int err = 0;

	if (advice > IB_UVERBS_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT)
		return rxe_refuse(call, -EOPNOTSUPP, RXE_FACTS(unsupported, advice));
	if (advice == IB_UVERBS_ADVISE_MR_ADVICE_PREFETCH_WRITE)
		access |= IB_ACCESS_LOCAL_WRITE;
	for (u32 i = 0; i < count && !err; i++) {
		struct rxe_range range = { sges[i].addr, sges[i].length, sges[i].lkey, access };

		err = rxe_mem_prefetch(&acc, &range,
				       advice != IB_UVERBS_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT);
	}
	return rxe_refuse_if(call, err);
}

static int alloc_mw(struct ib_mw *ibmw, struct ib_udata *udata)
{
	const struct rxe_call *call = RXE_CALL(ibmw->device, alloc_mw, true);
	struct rxe_mw *mw = container_of(ibmw, struct rxe_mw, ibmw);
	struct rxe_key key = {
		.kind = ibmw->type == IB_MW_TYPE_1 ? RXE_KEY_WINDOW_1 : RXE_KEY_WINDOW_2,
	};
	int err = rxe_admit(call, RXE_OBJECT_MW);

	if (err)
		return err;
	mw->key = create_key(call, ibmw->pd, &key);
	if (!mw->key) {
		rxe_dismiss(ibmw->device, RXE_OBJECT_MW);
		return rxe_refuse_if(call, -ENOMEM);
	}
	ibmw->rkey = mw->key->value;
	return 0;
}

static int dealloc_mw(struct ib_mw *ibmw)
{
	rxe_dismiss(ibmw->device, RXE_OBJECT_MW);
	return rxe_key_destroy(&rxe_port_of(ibmw->device)->keys,
			       container_of(ibmw, struct rxe_mw, ibmw)->key);
}

const struct ib_device_ops rxe_mr_ops = {
	.reg_user_mr = reg_user_mr,
	.get_dma_mr = get_dma_mr,
	.alloc_mr = alloc_mr,
	.map_mr_sg = map_mr_sg,
	.dereg_mr = dereg_mr,
	.advise_mr = advise_mr,
	.alloc_mw = alloc_mw,
	.dealloc_mw = dealloc_mw,
	INIT_RDMA_OBJ_SIZE(ib_mw, rxe_mw, ibmw),
};

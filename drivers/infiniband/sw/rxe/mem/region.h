/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* Registered memory: where each byte of a region is, whatever key names it. */
#ifndef RXE_MEM_REGION_H
#define RXE_MEM_REGION_H

#include <linux/completion.h>
#include <linux/refcount.h>
#include <rdma/ib_verbs.h>
#include <rdma/rxe_refusal.h>

enum rxe_region_kind {
	RXE_REGION_PINNED,
	RXE_REGION_ON_DEMAND,
	RXE_REGION_FAST,	/* a kernel consumer's page list */
	RXE_REGION_DMA,		/* all kernel memory: an offset is an address */
};

struct rxe_region {
	enum rxe_region_kind kind;
	unsigned int page_shift;
	void **pages;
	u32 max_pages, num_pages;	/* of a fast region */
	/* A user's region: whose it is, to be compared only, and the address of its first page. */
	const struct mm_struct *mm;
	u64 start;
	struct ib_umem *umem;
	struct rxe_odp *odp;
	struct list_head uses;	/* of files' page caches */

	struct list_head media;
	/* Why it cannot take a persistent FLUSH, if it cannot; and the first such address. */
	enum rxe_refusal refusal;
	u64 refused_at;
	struct rxe_area *area;	/* if it is persistent: what the watch knows of it */
	struct rxe_mapping *mapping;	/* if strict mode watches its pages */

	atomic_t windows;
	/* The owner, and each job that sleeps in the region. */
	refcount_t users;
	struct completion unused;
	bool closing;

	/* Jobs that have a turn in it, and those that wait for one. engine/job.c guards these. */
	unsigned int jobs;
	struct list_head waiting_jobs;
};

/* Starts and stops watching for the errors of disks and filesystems that regions must know of. */
int rxe_regions_init(void);
void rxe_regions_exit(void);

/* Each sleeps, and gives an ERR_PTR on failure. Offsets count from the first page's start. */
struct rxe_region *rxe_region_pin(struct ib_device *dev, u64 start, u64 length, int access);
struct rxe_region *rxe_region_on_demand(u64 start, u64 length, int access);
struct rxe_region *rxe_region_fast(u32 max_pages);
struct rxe_region *rxe_region_dma(void);

/* For strict mode: starts to watch whether the process keeps the pages. Sleeps. 0 or an error. */
int rxe_region_watch_mapping(struct rxe_region *region);

/* Whether the process has a file's page cache there, which only on-demand regions can persist. */
bool rxe_address_is_cached(u64 address);

/* No key may still lead to it. Waits for the jobs that are in it. */
void rxe_region_destroy(struct rxe_region *region);

static inline void rxe_region_put(struct rxe_region *region)
{
	if (region && refcount_dec_and_test(&region->users))
		complete(&region->unused);
}

DEFINE_FREE(rxe_region_put, struct rxe_region *, rxe_region_put(_T))

static inline bool rxe_region_has_dax(const struct rxe_region *region)
{
	return !list_empty(&region->media);
}

static inline bool rxe_region_is_on_demand(const struct rxe_region *region)
{
	return IS_ENABLED(CONFIG_INFINIBAND_ON_DEMAND_PAGING) &&
	       unlikely(region->kind == RXE_REGION_ON_DEMAND);
}

#endif

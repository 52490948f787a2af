/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* The devices that hold a region's pages, and whether they survive a power cut. */
#ifndef RXE_MEM_MEDIUM_H
#define RXE_MEM_MEDIUM_H

#include <linux/fs.h>
#include <linux/list.h>
#include <linux/mm.h>
#include <rdma/rxe_refusal.h>

#include "mem/badblocks.h"
#include "mem/nvdimm.h"

struct rxe_medium {
	struct list_head node;
	/* Held, since a pinned page does not stop its device from going away. */
	struct dev_pagemap *pagemap;
	/* Set if data is safe only after the host has been asked to flush it. */
	struct rxe_host_disk *host_disk;
	errseq_t errors_seen;
	enum rxe_refusal refusal;

	/* Its device's bad blocks, if it has such a list; and how often that had changed at first. */
	struct rxe_bad_blocks *bad_blocks;
	unsigned int changes_seen;
	/* The lowest and the highest page that the region has used. */
	unsigned long first_pfn, last_pfn;
	/* A bad block was found between them. This stands, since clearing a block erases it. */
	bool is_bad;
};

/*
 * The medium of @page, which @mm maps at @address. A new one is added to
 * @media. Ordinary RAM has none: NULL. The caller holds the mmap lock, and is
 * the only one to add to @media. Sleeps. -ENOMEM; -EFAULT if the device is going.
 */
struct rxe_medium *rxe_medium_of(struct list_head *media, struct page *page,
				 struct mm_struct *mm, unsigned long address);

/* Adds the medium under a DAX filesystem, if it can be found. Sleeps. */
void rxe_media_add_filesystem(struct list_head *media, struct super_block *sb);

/* Why data on it, or on one of them, would not survive a power cut, if it would not. */
enum rxe_refusal rxe_medium_refusal(const struct rxe_medium *medium);
enum rxe_refusal rxe_media_refusal(const struct list_head *media);

/* Sleeps. Whether the pages that have been used so far lie on a known bad block. */
bool rxe_media_have_bad_blocks(const struct list_head *media);

/*
 * Whether one of them is a host's disk, or may have a bad block. It needs no lock, even while
 * media are added.
 */
bool rxe_media_need_sync(const struct list_head *media);
/* Sleeps. -EIO if a host's disk has failed since it was added, or a block is bad. */
int rxe_media_sync(const struct list_head *media);
/* Sleeps, and lets their devices go. */
void rxe_media_release(struct list_head *media);

#endif

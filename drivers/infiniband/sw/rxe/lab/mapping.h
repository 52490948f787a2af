/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/*
 * Whether a process still has the pages that a region has pinned. An MMU notifier marks pages as
 * suspect. But fork() and mprotect() notify too, so a page counts as stale only once it has been
 * looked up, and found to be another.
 */
#ifndef RXE_LAB_MAPPING_H
#define RXE_LAB_MAPPING_H

#include <linux/types.h>

struct rxe_mapping;

/* Without MMU notifiers, none of the calls exists. */
#define RXE_WATCHES_MAPPINGS (RXE_LAB && IS_ENABLED(CONFIG_MMU_NOTIFIER))

/* Both sleep. @pages are the kernel addresses of the current process's, from @start on. */
struct rxe_mapping *rxe_mapping_watch(u64 start, void *const *pages, size_t count);
void rxe_mapping_unwatch(struct rxe_mapping *mapping);

/*
 * Offsets count from the first page. Returns 0; -ESTALE, with the first such page's address in
 * *@stale; or -EAGAIN, if rxe_mapping_look_up() has to decide first. That one sleeps.
 */
int rxe_mapping_check(const struct rxe_mapping *mapping, u64 offset, u64 length, u64 *stale);
void rxe_mapping_look_up(struct rxe_mapping *mapping, u64 offset, u64 length);

#endif

/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* What libnvdimm knows of the device behind a DAX mapping. */
#ifndef RXE_MEM_NVDIMM_H
#define RXE_MEM_NVDIMM_H

#include <linux/device.h>
#include <linux/errseq.h>

/* A device whose data is safe only after the host has flushed it, as virtio-pmem's. */
struct rxe_host_disk;

/* The region of libnvdimm that holds @dev, or NULL. */
struct device *rxe_nvdimm_region(struct device *dev);
/* Sleeps. Puts the text of a region's sysfs attribute into @page. False if that fails. */
bool rxe_nvdimm_read(struct device *region, const char *name, char *page);

/* Whether firmware says that an NVDIMM under @dev would lose its contents with the power. */
bool rxe_nvdimm_is_unarmed(struct device *dev);

/*
 * The host's disk under @dev, NULL if there is none, or -ENOMEM. *@since is
 * set for rxe_host_disk_sync(). The caller keeps @dev bound until it puts the disk.
 */
struct rxe_host_disk *rxe_host_disk_get(struct device *dev, errseq_t *since);
void rxe_host_disk_put(struct rxe_host_disk *disk);

/* Sleeps. -EIO if this flush fails, or anyone's has failed after @since was taken. */
int rxe_host_disk_sync(struct rxe_host_disk *disk, errseq_t since);

#endif

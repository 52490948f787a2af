// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include <linux/libnvdimm.h>
#include <linux/slab.h>

#include "mem/cache.h"
#include "mem/nvdimm.h"

/* The host reports a lost write to one flush only, so all regions on a disk share its errors. */
struct rxe_host_disk {
	struct list_head node;
	unsigned int users;
	struct nd_region *region;
	char name[DISK_NAME_LEN];	/* of its block device, or its device DAX */

	struct mutex flushing;	/* guards the rest */
	unsigned long flushes;	/* that have begun */
	errseq_t errors;
};

static LIST_HEAD(host_disks);
static DEFINE_MUTEX(host_disks_lock);

struct device *rxe_nvdimm_region(struct device *dev)
{
	while (dev && !(dev->type && dev->type->name && !strcmp(dev->type->name, "nd_pmem")))
		dev = dev->parent;
	return dev;
}

/* libnvdimm publishes a region's members and their health only as sysfs attributes. */
static bool read_attribute(struct device *dev, const struct attribute_group *const *groups,
			   const char *name, char *page)
{
	for (; groups && *groups; groups++) {
		for (struct attribute **attr = (*groups)->attrs; attr && *attr; attr++) {
			struct device_attribute *file = container_of(*attr, typeof(*file), attr);
			ssize_t length;

			if (strcmp((*attr)->name, name))
				continue;
			length = file->show ? file->show(dev, file, page) : -EIO;
			page[clamp_t(ssize_t, length, 0, PAGE_SIZE - 1)] = '\0';
			return length >= 0;
		}
	}
	return false;
}

bool rxe_nvdimm_read(struct device *region, const char *name, char *page)
{
	return read_attribute(region, region->type->groups, name, page);
}

bool rxe_nvdimm_is_unarmed(struct device *dev)
{
	struct device *region = rxe_nvdimm_region(dev);
	bool unarmed = false;
	char *page;

	if (!region)
		return false;
	page = (char *)__get_free_page(GFP_KERNEL | __GFP_NOFAIL);
	for (int i = 0; i < ND_MAX_MAPPINGS && !unarmed; i++) {
		struct device *dimm;
		char name[20];

		/* A mapping reads "nmem0,0,1073741824,0". */
		snprintf(name, sizeof(name), "mapping%d", i);
		if (!rxe_nvdimm_read(region, name, page))
			break;
		*strchrnul(page, ',') = '\0';
		dimm = device_find_child_by_name(region->parent, page);
		unarmed = dimm && read_attribute(dimm, dimm->groups, "flags", page) &&
			  strstr(page, "not_armed");
		put_device(dimm);
	}
	free_page((unsigned long)page);
	return unarmed;
}

struct rxe_host_disk *rxe_host_disk_get(struct device *dev, errseq_t *since)
{
	struct device *region = rxe_nvdimm_region(dev);
	struct rxe_host_disk *disk;

	if (!IS_REACHABLE(CONFIG_LIBNVDIMM) || !region || is_nvdimm_sync(to_nd_region(region)))
		return NULL;
	guard(mutex)(&host_disks_lock);
	list_for_each_entry(disk, &host_disks, node)
		if (disk->region == to_nd_region(region))
			goto found;
	disk = kzalloc(sizeof(*disk), GFP_KERNEL);
	if (!disk)
		return ERR_PTR(-ENOMEM);
	disk->region = to_nd_region(region);
	strscpy(disk->name, dev_name(dev), sizeof(disk->name));
	mutex_init(&disk->flushing);
	list_add(&disk->node, &host_disks);
found:
	disk->users++;
	/* An earlier failure is not this caller's, but the next one must show. */
	*since = 0;
	errseq_check_and_advance(&disk->errors, since);
	return disk;
}

void rxe_host_disk_put(struct rxe_host_disk *disk)
{
	guard(mutex)(&host_disks_lock);
	if (disk && !--disk->users) {
		list_del(&disk->node);
		kfree(disk);
	}
}

static void record_failure(struct rxe_host_disk *disk)
{
	errseq_set(&disk->errors, -EIO);
	/* The block layer has not seen this flush, and the disk may hold files without DAX too. */
	if (IS_ENABLED(CONFIG_INFINIBAND_ON_DEMAND_PAGING))
		rxe_cache_record_failure(disk->name);
}

/* One at a time, or a flush could succeed while the one that took its error has yet to say so. */
int rxe_host_disk_sync(struct rxe_host_disk *disk, errseq_t since)
{
	unsigned long seen;

	/* The caller's write-backs come before a flush that it did not see begin. */
	smp_mb();
	seen = READ_ONCE(disk->flushes);

	guard(mutex)(&disk->flushing);
	if (IS_REACHABLE(CONFIG_LIBNVDIMM) && disk->flushes == seen) {
		smp_store_mb(disk->flushes, seen + 1); /* Pairs with the barrier above. */
		if (nvdimm_flush(disk->region, NULL))
			record_failure(disk);
	}
	return errseq_check(&disk->errors, since);
}

// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include <linux/blk-mq.h>
#include <linux/moduleparam.h>

#include "mem/cache.h"
#include "mem/hook.h"

/* Failures are numbered from 1. This is a disk's latest. */
struct failure {
	char disk[DISK_NAME_LEN];
	unsigned long number;
};

/* Failures come in interrupts, so the table is fixed. The oldest entry gives way. */
static struct failure failures[64];
static unsigned long latest;
/* The latest failure that has left the table. It counts against every disk. */
static unsigned long forgotten;
static DEFINE_SPINLOCK(failures_lock);

/* As /sys/block has it. One path of an NVMe namespace, nvme0c1n2, stands for the namespace. */
static void name_disk(char *name, const char *disk)
{
	unsigned int subsystem, controller, namespace;

	if (sscanf(disk, "nvme%uc%un%u", &subsystem, &controller, &namespace) == 3)
		snprintf(name, DISK_NAME_LEN, "nvme%un%u", subsystem, namespace);
	else
		strscpy(name, disk, DISK_NAME_LEN);
	strreplace(name, '/', '!');
}

static struct failure *find_failure(const char *disk)
{
	for (int i = 0; i < ARRAY_SIZE(failures); i++)
		if (!strcmp(failures[i].disk, disk))
			return &failures[i];
	return NULL;
}

static struct failure *evict_oldest(void)
{
	struct failure *oldest = failures;

	for (int i = 1; i < ARRAY_SIZE(failures); i++)
		if (failures[i].number < oldest->number)
			oldest = &failures[i];
	forgotten = oldest->number;
	return oldest;
}

void rxe_cache_record_failure(const char *disk)
{
	char name[DISK_NAME_LEN];
	struct failure *failure;

	name_disk(name, disk);
	guard(spinlock_irqsave)(&failures_lock);
	failure = find_failure(name) ?: evict_oldest();
	strscpy(failure->disk, name, sizeof(failure->disk));
	WRITE_ONCE(latest, latest + 1);
	failure->number = latest;
}

const char *rxe_disk_name_of(struct file *file)
{
	struct inode *inode = file->f_mapping->host;
	struct block_device *device = S_ISBLK(inode->i_mode) ? I_BDEV(inode) : inode->i_sb->s_bdev;

	return device ? device->bd_disk->disk_name : NULL;
}

int rxe_caches_add(struct rxe_caches *caches, const char *disk)
{
	void *disks = krealloc_array(caches->disks, caches->count + 1, DISK_NAME_LEN,
				     GFP_KERNEL_ACCOUNT);

	if (!disks)
		return -ENOMEM;
	if (!caches->count)
		caches->since = READ_ONCE(latest);
	caches->disks = disks;
	name_disk(caches->disks[caches->count++], disk);
	return 0;
}

bool rxe_caches_have_failed(const struct rxe_caches *caches)
{
	if (READ_ONCE(latest) == caches->since)
		return false;
	guard(spinlock_irqsave)(&failures_lock);
	for (unsigned int i = 0; i < caches->count; i++) {
		struct failure *failure = find_failure(caches->disks[i]);

		if ((failure ? failure->number : forgotten) > caches->since)
			return true;
	}
	return false;
}

void rxe_caches_release(struct rxe_caches *caches)
{
	kfree(caches->disks);
}

/* A write with FUA counts, since many disks carry it out as a write and a flush. */
static void examine_failed_bio(struct request_queue *queue, struct bio *bio, blk_status_t status)
{
	int err = blk_status_to_errno(status);

	/* With these three, the request never reached the disk. */
	if (op_is_flush(bio->bi_opf) && queue->disk &&
	    err != -EAGAIN && err != -EINVAL && err != -EOPNOTSUPP)
		rxe_cache_record_failure(queue->disk->disk_name);
}

static void on_bio_complete(void *unused, struct request_queue *queue, struct bio *bio)
{
	if (unlikely(bio->bi_status))
		examine_failed_bio(queue, bio, bio->bi_status);
}

/* The block layer has taken the flush flags off the request, but its bio still has them. */
static void on_request_error(void *unused, struct request *request, blk_status_t status,
			     unsigned int bytes)
{
	if (request->bio)
		examine_failed_bio(request->q, request->bio, status);
}

/* A block driver takes either bios, as the device mapper and pmem do, or requests. */
static struct rxe_hook bio_hook = { .name = "block_bio_complete", .function = on_bio_complete };
static struct rxe_hook request_hook = { .name = "block_rq_error", .function = on_request_error };

int rxe_caches_init(void)
{
	int err = rxe_hook_attach(&bio_hook);

	if (err)
		return err;
	err = rxe_hook_attach(&request_hook);
	if (err)
		rxe_hook_detach(&bio_hook);
	return err;
}

void rxe_caches_exit(void)
{
	rxe_hook_detach(&request_hook);
	rxe_hook_detach(&bio_hook);
}

/* For programs that sync files themselves, as librflush does. */
static int show_failures(char *page, const struct kernel_param *parameter)
{
	int length = 0;

	guard(spinlock_irqsave)(&failures_lock);
	if (forgotten)
		length += sysfs_emit(page, "* %lu\n", forgotten);
	for (int i = 0; i < ARRAY_SIZE(failures) && failures[i].number; i++)
		length += sysfs_emit_at(page, length, "%s %lu\n", failures[i].disk,
					failures[i].number);
	return length;
}

static int refuse_value(const char *value, const struct kernel_param *parameter)
{
	return -EPERM;
}

static const struct kernel_param_ops failures_ops = { .get = show_failures, .set = refuse_value };
module_param_cb(failed_caches, &failures_ops, NULL, 0444);
MODULE_PARM_DESC(failed_caches, "Read only: disks that have failed to flush their write caches");

// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* The kernel shows what a disk is stacked on only in sysfs, so that is where this looks. */
#ifdef __KERNEL__
#include <linux/kernel.h>
#include <linux/string.h>
#else
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
/* The kernel's build checks the formats. */
#define __printf(...)
#endif

#include "mem/stack.h"

#define BLOCK	"/sys/class/block/"
#define NVDIMM	"/sys/bus/nd/devices/"

static bool starts_with(const char *text, const char *start)
{
	return !strncmp(text, start, strlen(start));
}

/* @starts ends with NULL. */
static bool starts_with_any(const char *text, const char *const *starts)
{
	while (*starts && !starts_with(text, *starts))
		starts++;
	return *starts;
}

/* A path that lasts until the next one is made. */
static __printf(2, 3) const char *at(struct rxe_stack *stack, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(stack->path, sizeof(stack->path), format, arguments);
	va_end(arguments);
	return stack->path;
}

/* The file's text without its last newline, in stack->text; empty if it cannot be read. */
static char *text_of(struct rxe_stack *stack, const char *path)
{
	size_t length = stack->ops->read(stack, path) ? strlen(stack->text) : 0;

	stack->text[length && stack->text[length - 1] == '\n' ? length - 1 : length] = '\0';
	return stack->text;
}

static char *attribute(struct rxe_stack *stack, const char *disk, const char *name)
{
	return text_of(stack, at(stack, BLOCK "%s/%s", disk, name));
}

/* Returns the name's index in the set; or -1 if it does not fit. */
static int note(struct rxe_stack *stack, struct rxe_stack_names *set, const char *name,
		size_t length)
{
	for (unsigned int i = 0; i < set->count; i++)
		if (strlen(set->names[i]) == length && !memcmp(set->names[i], name, length))
			return i;
	if (set->count == RXE_STACK_MAX_DISKS || length >= RXE_STACK_NAME_SIZE) {
		stack->incomplete = true;
		return -1;
	}
	memcpy(set->names[set->count], name, length);
	set->names[set->count][length] = '\0';
	return set->count++;
}

void rxe_stack_note_entry(struct rxe_stack *stack, const char *name, unsigned long length)
{
	if (name[0] != '.')
		note(stack, &stack->entries, name, length);
}

/* Fills stack->entries, and returns their number. */
static unsigned int list(struct rxe_stack *stack, const char *path)
{
	stack->entries.count = 0;
	stack->ops->list(stack, path);
	return stack->entries.count;
}

static void add_name(struct rxe_stack *stack, const char *disk)
{
	int count = stack->disks.count, index = note(stack, &stack->disks, disk, strlen(disk));

	if (index == count || (index >= 0 && !stack->adds_redundant))
		stack->is_redundant[index] = stack->adds_redundant;
}

static enum rxe_refusal add_disk_at(struct rxe_stack *stack, const char *path)
{
	if (!stack->ops->resolve(stack, path) || !strrchr(stack->text, '/'))
		return RXE_REFUSAL_UNKNOWN_DISK;
	add_name(stack, strrchr(stack->text, '/') + 1);
	return RXE_REFUSAL_NONE;
}

/* Adds the block devices that a folder links to. False if it has none. */
static bool add_members(struct rxe_stack *stack, const char *path)
{
	unsigned int count = list(stack, path);

	for (unsigned int i = 0; i < count; i++)
		add_name(stack, stack->entries.names[i]);
	return count;
}

enum rxe_refusal rxe_stack_add_disk(struct rxe_stack *stack, unsigned int major, unsigned int minor)
{
	return add_disk_at(stack, at(stack, "/sys/dev/block/%u:%u", major, minor));
}

/* "raid1" also stands for raid10, raid1c3 and raid1c4. */
static const char *const redundant_levels[] = { "raid1", "raid4", "raid5", "raid6", NULL };

/* Whether all of its data is stored so that it outlives a disk. */
static bool btrfs_has_redundancy(struct rxe_stack *stack, const char *uuid)
{
	static const char *const plain[] = { "single", "dup", "raid0", NULL };
	unsigned int count = list(stack, at(stack, "/sys/fs/btrfs/%s/allocation/data", uuid));
	bool found = false;

	for (unsigned int i = 0; i < count; i++) {
		if (starts_with_any(stack->entries.names[i], plain))
			return false;
		found |= starts_with_any(stack->entries.names[i], redundant_levels);
	}
	return found;
}

enum rxe_refusal rxe_stack_add_btrfs(struct rxe_stack *stack, const char *uuid)
{
	bool redundant = btrfs_has_redundancy(stack, uuid);

	if (!add_members(stack, at(stack, "/sys/fs/btrfs/%s/devices", uuid)))
		return RXE_REFUSAL_UNKNOWN_DISK;
	for (unsigned int i = 0; redundant && i < stack->entries.count; i++) {
		const char *member = stack->entries.names[i];
		int index = note(stack, &stack->disks, member, strlen(member));

		if (index >= 0)
			stack->is_redundant[index] = true;
	}
	return RXE_REFUSAL_NONE;
}

/* Whether an option is @name, or starts with @name if that ends with an equals sign. */
static bool has_option(const char *options, const char *name)
{
	size_t length = strlen(name);

	for (const char *found = options; (found = strstr(found, name)); found++)
		if ((found == options || strchr(",\n", found[-1])) &&
		    (name[length - 1] == '=' || strchr(",\n", found[length])))
			return true;
	return false;
}

bool rxe_options_disable_flush(const char *options)
{
	/* After the first, these are OCFS2's, ReiserFS's, JFS's, F2FS's, SMB's and bcachefs's. */
	static const char *const unsafe[] = {
		"nobarrier", "barrier=0", "barrier=none", "nointegrity", "fsync_mode=nobarrier",
		"checkpoint=disable", "nostrictsync", "journal_flush_disabled", NULL
	};

	for (const char *const *name = unsafe; *name; name++)
		if (has_option(options, *name))
			return true;
	return false;
}

/*
 * jbd2 names a journal after its device, and appends "-" and an inode's number if the journal is
 * inside the filesystem. Nothing says whose an external journal is, so all of those are added.
 */
static enum rxe_refusal add_ext4_journal(struct rxe_stack *stack, const char *disk)
{
	enum rxe_refusal refusal = RXE_REFUSAL_UNKNOWN_DISK;
	unsigned int count;

	if (!strcmp(text_of(stack, at(stack, "/sys/fs/ext4/%s/journal_task", disk)), "<none>") ||
	    stack->ops->resolve(stack, at(stack, "/proc/fs/jbd2/%s-8", disk)))
		return RXE_REFUSAL_NONE;
	count = list(stack, "/proc/fs/jbd2");
	for (unsigned int i = 0; i < count; i++)
		if (starts_with(stack->entries.names[i], at(stack, "%s-", disk)))
			return RXE_REFUSAL_NONE;
	for (unsigned int i = 0; i < count; i++)
		if (!add_disk_at(stack, at(stack, BLOCK "%s", stack->entries.names[i])))
			refusal = RXE_REFUSAL_NONE;
	return refusal;
}

enum rxe_refusal rxe_stack_add_filesystem(struct rxe_stack *stack, const char *disk, bool is_ext4,
					  const char *options)
{
	if (rxe_options_disable_flush(options))
		return RXE_REFUSAL_NO_BARRIER;
	if (has_option(options, "logdev=") || has_option(options, "rtdev="))
		return RXE_REFUSAL_SECOND_DEVICE;
	/* The disk that gave a btrfs its name may have been replaced since. */
	if (add_disk_at(stack, at(stack, BLOCK "%s", disk)) && is_ext4)
		return RXE_REFUSAL_UNKNOWN_DISK;
	/* Only this list has the defaults that tune2fs has set. */
	if (!*text_of(stack, at(stack, "/proc/fs/ext4/%s/options", disk)))
		return is_ext4 ? RXE_REFUSAL_UNKNOWN_DISK : RXE_REFUSAL_NONE;
	/*
	 * ext4 shows "barrier" only if its default is nobarrier. A remount could return to that
	 * default, and the mount's options would not show it.
	 */
	if (rxe_options_disable_flush(stack->text) || has_option(options, "barrier"))
		return RXE_REFUSAL_NO_BARRIER;
	return add_ext4_journal(stack, disk);
}

static bool find_number(struct rxe_stack *stack, const char *disk, unsigned int *major,
			unsigned int *minor)
{
	return sscanf(attribute(stack, disk, "dev"), "%u:%u", major, minor) == 2;
}

/* Whether any table on this machine may have a target that judge_target() refuses. */
static bool may_have_lossy_targets(struct rxe_stack *stack)
{
	static const char *const modules[] = {
		"dm_zero", "dm_snapshot", "dm_flakey", "dm_switch", "dm_unstripe", NULL
	};

	/* If the device mapper is built in, its targets may be too, and nothing counts their users. */
	if (!*text_of(stack, "/sys/module/dm_mod/refcnt"))
		return true;
	for (const char *const *module = modules; *module; module++)
		if (strcmp(text_of(stack, at(stack, "/sys/module/%s/refcnt", *module)), "0") > 0)
			return true;
	return false;
}

/* @line is a start, a length, the target's type and its arguments. */
static enum rxe_refusal judge_target(const char *line)
{
	char type[24], store[4];

	if (sscanf(line, "%*s %*s %23s", type) != 1)
		return RXE_REFUSAL_NONE;
	/* The last two pass no cache flush on. */
	if (!strcmp(type, "zero") || !strcmp(type, "switch") || !strcmp(type, "unstriped"))
		return RXE_REFUSAL_LOSSY_TABLE;
	if (!strcmp(type, "flakey") && (strstr(line, " drop_writes") ||
					strstr(line, " corrupt_bio_byte") ||
					strstr(line, " random_write_corrupt")))
		return RXE_REFUSAL_LOSSY_TABLE;
	if (!strcmp(type, "snapshot") &&
	    (sscanf(line, "%*s %*s %*s %*s %*s %3s", store) != 1 || store[0] != 'P'))
		return RXE_REFUSAL_TRANSIENT_SNAPSHOT;
	return RXE_REFUSAL_NONE;
}

static enum rxe_refusal judge_table(struct rxe_stack *stack, const char *disk)
{
	/* LVM, cryptsetup, multipath and kpartx start a device's UUID with these. */
	static const char *const managers[] = { "LVM-", "CRYPT-", "mpath-", "part", NULL };
	enum rxe_refusal refusal = RXE_REFUSAL_NONE;
	unsigned int major, minor;
	char *table = NULL;

	if (!*attribute(stack, disk, "dm/name") || !may_have_lossy_targets(stack))
		return RXE_REFUSAL_NONE;
	if (find_number(stack, disk, &major, &minor))
		table = stack->ops->read_table(stack, major, minor);
	if (!table && !starts_with_any(attribute(stack, disk, "dm/uuid"), managers))
		return RXE_REFUSAL_UNKNOWN_TABLE;
	stack->trusted_a_table |= !table;
	while (table && !refusal)
		refusal = judge_target(strsep(&table, "\n"));
	return refusal;
}

static bool writes_back(struct rxe_stack *stack, const char *path)
{
	return starts_with(text_of(stack, path), "write back");
}

/*
 * The kernel sends no flush to a disk whose queue says "write through", which root can set. Whether
 * the disk has a cache all the same shows in its driver's attributes, or in the disks beneath it.
 */
static bool is_cache_ignored(struct rxe_stack *stack, const char *disk)
{
	unsigned int count;

	if (strcmp(attribute(stack, disk, "queue/write_cache"), "write through") ||
	    !strcmp(attribute(stack, disk, "ro"), "1"))
		return false;
	if (!strcmp(attribute(stack, disk, "queue/fua"), "1") ||
	    *attribute(stack, disk, "loop/backing_file") ||
	    writes_back(stack, at(stack, BLOCK "%s/cache_type", disk)))
		return true;
	if (list(stack, at(stack, BLOCK "%s/device/scsi_disk", disk)))
		return writes_back(stack, at(stack, BLOCK "%s/device/scsi_disk/%s/cache_type", disk,
					     stack->entries.names[0]));
	count = list(stack, at(stack, BLOCK "%s/slaves", disk));
	for (unsigned int i = 0; i < count; i++) {
		const char *member = stack->entries.names[i];

		/* A partition has its disk's queue. */
		if (writes_back(stack, at(stack, BLOCK "%s/queue/write_cache", member)) ||
		    writes_back(stack, at(stack, BLOCK "%s/../queue/write_cache", member)))
			return true;
	}
	return false;
}

static bool is_local_nvme_target(struct rxe_stack *stack, const char *disk)
{
	/* With multipath, the disk's device is a subsystem, which links to its controllers. */
	unsigned int count = list(stack, at(stack, BLOCK "%s/device", disk));

	for (unsigned int i = 0; i < count; i++)
		if (starts_with(stack->entries.names[i], "nvme") &&
		    !strcmp(text_of(stack, at(stack, BLOCK "%s/device/%s/transport", disk,
					      stack->entries.names[i])), "loop"))
			return true;
	if (!strcmp(attribute(stack, disk, "device/transport"), "loop"))
		return true;
	return *attribute(stack, disk, "device/subsysnqn") &&
	       stack->ops->resolve(stack, at(stack, "/sys/kernel/config/nvmet/subsystems/%s",
					     stack->text));
}

/* Judges a disk of libnvdimm by the modules of its region. */
static enum rxe_refusal judge_pmem(struct rxe_stack *stack, const char *disk)
{
	if (!strcmp(attribute(stack, disk, "device/../devtype"), "nd_volatile"))
		return RXE_REFUSAL_NO_DISK;
	/* A mapping reads "nmem0,0,1073741824,0". */
	for (int i = 0; *text_of(stack, at(stack, BLOCK "%s/device/../mapping%d", disk, i)); i++) {
		char dimm[RXE_STACK_NAME_SIZE];

		snprintf(dimm, sizeof(dimm), "%.*s", (int)strcspn(stack->text, ","), stack->text);
		if (strstr(text_of(stack, at(stack, NVDIMM "%s/nfit/flags", dimm)), "not_armed") ||
		    strstr(text_of(stack, at(stack, NVDIMM "%s/papr/flags", dimm)), "not_armed"))
			return RXE_REFUSAL_UNARMED;
	}
	return RXE_REFUSAL_NONE;
}

/* Judges a whole disk by the device that it hangs from, which its place in sysfs shows. */
static enum rxe_refusal judge_place(struct rxe_stack *stack, const char *disk)
{
	/* Their data is on other machines, or another driver's disks, and is taken on trust. */
	static const char *const remote[] = { "nbd", "rbd", "drbd", "rnbd", "ublkb", "zd", NULL };
	const char *place = stack->text;

	if (!stack->ops->resolve(stack, at(stack, BLOCK "%s", disk)))
		return RXE_REFUSAL_UNKNOWN_DISK;
	if (strstr(place, "/e820_pmem/") || strstr(place, "/ramdax"))
		return stack->trust_memmap ? RXE_REFUSAL_NONE : RXE_REFUSAL_MEMMAP;
	if (strstr(place, "/ndbus"))
		return judge_pmem(stack, disk);
	/* scsi_debug, and MTD devices without a chip. */
	if (strstr(place, "/devices/pseudo_") || strstr(place, "/devices/virtual/mtd/"))
		return RXE_REFUSAL_NO_DISK;
	if (strstr(place, "/devices/virtual/block/"))
		return starts_with_any(disk, remote) ? RXE_REFUSAL_NONE : RXE_REFUSAL_NO_DISK;
	if (strstr(place, "/devices/tcm_loop_") ||
	    (strstr(place, "/devices/virtual/nvme-") && is_local_nvme_target(stack, disk)))
		return RXE_REFUSAL_LOOPBACK;
	return RXE_REFUSAL_NONE;
}

/* Judges the block device itself, and adds those that it stands on. */
static enum rxe_refusal judge_disk(struct rxe_stack *stack, const char *disk)
{
	enum rxe_refusal refusal;
	unsigned int major, minor;

	if (*attribute(stack, disk, "partition"))
		return add_disk_at(stack, at(stack, BLOCK "%s/..", disk));
	if (add_members(stack, at(stack, BLOCK "%s/slaves", disk)))
		refusal = judge_table(stack, disk);
	else if (find_number(stack, disk, &major, &minor) &&
		 *attribute(stack, disk, "loop/backing_file"))
		refusal = stack->ops->add_loop_file(stack, major, minor, stack->text);
	else
		refusal = judge_place(stack, disk);
	return !refusal && is_cache_ignored(stack, disk) ? RXE_REFUSAL_CACHE_IGNORED : refusal;
}

static bool has_redundancy(struct rxe_stack *stack, const char *disk)
{
	return starts_with_any(attribute(stack, disk, "md/level"), redundant_levels) ||
	       starts_with(attribute(stack, disk, "dm/uuid"), "mpath-");
}

/* LVM names the parts of its RAIDs and mirrors like this. */
static bool is_part_of_lvm_raid(struct rxe_stack *stack, const char *disk)
{
	const char *name = attribute(stack, disk, "dm/name");

	return strstr(name, "_rimage_") || strstr(name, "_rmeta_") || strstr(name, "_mimage_");
}

enum rxe_refusal rxe_stack_judge(struct rxe_stack *stack)
{
	for (unsigned int i = 0; i < stack->disks.count; i++) {
		const char *disk = stack->disks.names[i];
		enum rxe_refusal refusal;

		stack->is_redundant[i] |= is_part_of_lvm_raid(stack, disk);
		stack->adds_redundant = stack->is_redundant[i] || has_redundancy(stack, disk);
		refusal = judge_disk(stack, disk);
		if (refusal) {
			stack->refused_disk = disk;
			return refusal;
		}
	}
	return stack->incomplete ? RXE_REFUSAL_UNKNOWN_DISK : RXE_REFUSAL_NONE;
}

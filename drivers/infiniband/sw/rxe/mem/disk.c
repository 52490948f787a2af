// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* The kernel shows what a disk is stacked on only in sysfs, so that is where this looks. */
#include <linux/blkdev.h>
#include <linux/file.h>
#include <linux/magic.h>
#include <linux/namei.h>
#include <linux/seq_file.h>
#include <linux/slab.h>

#include "mem/disk.h"
#include "params.h"

#define MAX_DISKS	256

struct survey {
	struct dir_context listing;
	/* Every block device that has been found. They are judged in this order. */
	char names[MAX_DISKS][BDEVNAME_SIZE];
	unsigned int count;
	unsigned int members;	/* of the folder that was listed last */
	bool incomplete;
	char path[128];
	char text[PATH_MAX];
};

static void note_disk(struct survey *survey, const char *name, size_t length)
{
	for (unsigned int i = 0; i < survey->count; i++)
		if (strlen(survey->names[i]) == length && !memcmp(survey->names[i], name, length))
			return;
	if (survey->count == MAX_DISKS || length >= BDEVNAME_SIZE)
		survey->incomplete = true;
	else
		memcpy(survey->names[survey->count++], name, length);
}

/* A file or folder of sysfs or procfs. NULL if it does not exist, or something else is there. */
static __printf(2, 3) struct file *open_report(struct survey *survey, const char *format, ...)
{
	struct file *file = NULL;
	unsigned long magic;
	struct path path;
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(survey->path, sizeof(survey->path), format, arguments);
	va_end(arguments);
	if (kern_path(survey->path, LOOKUP_FOLLOW, &path))
		return NULL;
	magic = path.dentry->d_sb->s_magic;
	if ((magic == SYSFS_MAGIC || magic == PROC_SUPER_MAGIC) && !path_permission(&path, MAY_READ))
		file = dentry_open(&path, O_RDONLY, current_cred());
	path_put(&path);
	survey->incomplete |= IS_ERR(file);
	return IS_ERR(file) ? NULL : file;
}

/* Takes over @folder, and gives its place in sysfs, with links resolved; NULL if it has none. */
static const char *place_of(struct survey *survey, struct file *folder)
{
	const char *place;

	if (!folder)
		return NULL;
	place = file_path(folder, survey->text, sizeof(survey->text));
	fput(folder);
	return IS_ERR(place) ? NULL : place;
}

static enum rxe_refusal add_disk_at(struct survey *survey, struct file *folder)
{
	const char *place = place_of(survey, folder);

	if (!place)
		return RXE_REFUSAL_UNKNOWN_DISK;
	note_disk(survey, kbasename(place), strlen(kbasename(place)));
	return RXE_REFUSAL_NONE;
}

/* Takes over @file, which may be NULL. Gives its text, until the survey's is next used. */
static const char *read_report(struct survey *survey, struct file *file)
{
	loff_t position = 0;
	ssize_t length;

	if (!file)
		return NULL;
	length = kernel_read(file, survey->text, sizeof(survey->text), &position);
	fput(file);
	survey->text[max_t(ssize_t, length - 1, 0)] = '\0';
	return survey->text;
}

static const char *read_disk_attribute(struct survey *survey, const char *disk, const char *name)
{
	return read_report(survey, open_report(survey, "/sys/class/block/%s/%s", disk, name));
}

static bool add_member(struct dir_context *listing, const char *name, int length, loff_t position,
		       u64 inode, unsigned int type)
{
	struct survey *survey = container_of(listing, struct survey, listing);

	if (name[0] != '.') {
		survey->members++;
		note_disk(survey, name, length);
	}
	return true;
}

/* Takes over @folder, which links to block devices and may be NULL. False if it has none. */
static bool add_members(struct survey *survey, struct file *folder)
{
	survey->members = 0;
	if (folder) {
		survey->incomplete |= iterate_dir(folder, &survey->listing) < 0;
		fput(folder);
	}
	return survey->members;
}

static bool is_type(const struct super_block *sb, const char *name)
{
	return !strcmp(sb->s_type->name, name);
}

bool rxe_disk_still_flushes(struct file *file)
{
	struct super_block *sb = file_inode(file)->i_sb;
	/* Both filesystems list this option before any that is long. */
	char options[384] = "";
	struct seq_file mount = { .buf = options, .size = sizeof(options) - 1 };

	if (!S_ISREG(file_inode(file)->i_mode) || !(is_type(sb, "ext4") || is_type(sb, "btrfs")))
		return true;
	sb->s_op->show_options(&mount, sb->s_root);
	return !strstr(options, ",nobarrier");
}

static enum rxe_refusal judge_filesystem(struct survey *survey, struct super_block *sb)
{
	struct seq_file mount = { .buf = survey->text, .size = sizeof(survey->text) - 1 };
	const char *options = NULL;

	if (!is_type(sb, "ext4") && !is_type(sb, "xfs") && !is_type(sb, "btrfs"))
		return RXE_REFUSAL_OTHER_FILESYSTEM;
	/* Only this list has the defaults that tune2fs has set. */
	if (is_type(sb, "ext4"))
		options = read_report(survey,
				      open_report(survey, "/proc/fs/ext4/%s/options", sb->s_id));
	if (!options) {
		sb->s_op->show_options(&mount, sb->s_root);
		survey->text[mount.count] = '\0';
	}
	if (strstr(survey->text, "nobarrier"))
		return RXE_REFUSAL_NO_BARRIER;
	if (strstr(survey->text, ",logdev=") || strstr(survey->text, ",rtdev="))
		return RXE_REFUSAL_SECOND_DEVICE;
	return RXE_REFUSAL_NONE;
}

static enum rxe_refusal add_btrfs_disks(struct survey *survey, struct super_block *sb)
{
	/* A mounted clone has its original's UUID. The first disk may have been replaced since. */
	add_disk_at(survey, open_report(survey, "/sys/class/block/%s", sb->s_id));
	if (!add_members(survey, open_report(survey, "/sys/fs/btrfs/%pU/devices", &sb->s_uuid)))
		return RXE_REFUSAL_UNKNOWN_DISK;
	return RXE_REFUSAL_NONE;
}

/* Judges a file's filesystem, and adds the disks beneath; or adds a block device. */
static enum rxe_refusal add_disks_of(struct survey *survey, const struct path *path)
{
	struct inode *inode = d_inode(path->dentry);
	dev_t number = inode->i_rdev;

	if (!S_ISBLK(inode->i_mode)) {
		enum rxe_refusal refusal = judge_filesystem(survey, inode->i_sb);

		if (refusal || is_type(inode->i_sb, "btrfs"))
			return refusal ?: add_btrfs_disks(survey, inode->i_sb);
		number = inode->i_sb->s_dev;
	}
	return add_disk_at(survey, open_report(survey, "/sys/dev/block/%u:%u", MAJOR(number),
					       MINOR(number)));
}

static enum rxe_refusal add_loop_file(struct survey *survey, const char *name)
{
	enum rxe_refusal refusal;
	struct path path;

	if (kern_path(name, LOOKUP_FOLLOW, &path))
		return RXE_REFUSAL_LOOP_FILE;
	refusal = add_disks_of(survey, &path);
	path_put(&path);
	return refusal;
}

/* Judges a whole disk by the device that it hangs from, which its @place in sysfs shows. */
static enum rxe_refusal judge_place(const char *place)
{
	/* Their data is on other machines, or another driver's disks, and is taken on trust. */
	static const char *const remote[] = { "nbd", "rbd", "drbd", "rnbd", "ublkb", "zd" };

	if (strstr(place, "/e820_pmem/") || strstr(place, "/ramdax"))
		return READ_ONCE(rxe_trust_memmap) ? RXE_REFUSAL_NONE :
		       RXE_REFUSAL_MEMMAP;
	if (strstr(place, "/devices/pseudo_"))
		return RXE_REFUSAL_NO_DISK;
	if (!strstr(place, "/devices/virtual/block/"))
		return RXE_REFUSAL_NONE;
	for (int i = 0; i < ARRAY_SIZE(remote); i++)
		if (strstarts(kbasename(place), remote[i]))
			return RXE_REFUSAL_NONE;
	return RXE_REFUSAL_NO_DISK;
}

/* Either judges the block device, or adds those that it stands on. */
static enum rxe_refusal judge_disk(struct survey *survey, const char *disk)
{
	const char *text;

	if (read_disk_attribute(survey, disk, "partition"))
		return add_disk_at(survey, open_report(survey, "/sys/class/block/%s/..", disk));
	if (add_members(survey, open_report(survey, "/sys/class/block/%s/slaves", disk)))
		return RXE_REFUSAL_NONE;
	text = read_disk_attribute(survey, disk, "loop/backing_file");
	if (text)
		return add_loop_file(survey, text);
	text = read_disk_attribute(survey, disk, "device/../devtype");
	if (text && !strcmp(text, "nd_volatile"))
		return RXE_REFUSAL_NO_DISK;
	text = place_of(survey, open_report(survey, "/sys/class/block/%s", disk));
	return text ? judge_place(text) : RXE_REFUSAL_UNKNOWN_DISK;
}

enum rxe_refusal rxe_disk_refusal(struct file *file)
{
	struct survey *survey = kvzalloc(sizeof(*survey), GFP_KERNEL);
	enum rxe_refusal refusal;

	if (!survey)
		return RXE_REFUSAL_NO_MEMORY;
	survey->listing.actor = add_member;
	/* By its path, since that is how a sync opens it. */
	refusal = add_disks_of(survey, &file->f_path);
	for (unsigned int i = 0; i < survey->count && !refusal; i++)
		refusal = judge_disk(survey, survey->names[i]);
	if (!refusal && survey->incomplete)
		refusal = RXE_REFUSAL_UNKNOWN_DISK;
	kvfree(survey);

	if (!refusal && !IS_DAX(file_inode(file)) && !READ_ONCE(rxe_disk_flush))
		return RXE_REFUSAL_NEEDS_DISK_FLUSH;
	return refusal;
}

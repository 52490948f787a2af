// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Looks at the machine for stack.c, as the process that registers a file. */
#include <compat/block.h>
#include <linux/file.h>
#include <linux/loop.h>
#include <linux/magic.h>
#include <linux/mman.h>
#include <linux/namei.h>
#include <linux/seq_file.h>
#include <linux/slab.h>
#include <linux/umh.h>

#include "mem/disk.h"
#include "mem/stack.h"
#include "params.h"

#define MAX_TABLE_SIZE	SZ_16M

struct survey {
	struct rxe_stack stack;
	struct dir_context listing;
	char *table;
	char options[PATH_MAX];
};

/* A file or folder of sysfs or procfs. NULL if it does not exist, or something else is there. */
static struct file *open_report(struct rxe_stack *stack, const char *name)
{
	struct file *file = NULL;
	unsigned long magic;
	struct path path;

	if (kern_path(name, LOOKUP_FOLLOW, &path))
		return NULL;
	magic = path.dentry->d_sb->s_magic;
	if ((magic == SYSFS_MAGIC || magic == PROC_SUPER_MAGIC) && !path_permission(&path, MAY_READ))
		file = dentry_open(&path, O_RDONLY, current_cred());
	path_put(&path);
	stack->incomplete |= IS_ERR(file);
	return IS_ERR(file) ? NULL : file;
}

static bool read_report(struct rxe_stack *stack, const char *name)
{
	struct file *file = open_report(stack, name);
	loff_t position = 0;
	ssize_t length;

	if (!file)
		return false;
	length = kernel_read(file, stack->text, sizeof(stack->text) - 1, &position);
	fput(file);
	stack->incomplete |= length == -ENOMEM;
	stack->text[max_t(ssize_t, length, 0)] = '\0';
	return length >= 0;
}

static bool resolve(struct rxe_stack *stack, const char *name)
{
	struct path path;
	char *place;

	if (kern_path(name, LOOKUP_FOLLOW, &path))
		return false;
	place = d_path(&path, stack->text, sizeof(stack->text));
	path_put(&path);
	if (IS_ERR(place))
		return false;
	memmove(stack->text, place, strlen(place) + 1);
	return true;
}

static bool note_entry(struct dir_context *listing, const char *name, int length, loff_t position,
		       u64 inode, unsigned int type)
{
	rxe_stack_note_entry(&container_of(listing, struct survey, listing)->stack, name, length);
	return true;
}

static void list_folder(struct rxe_stack *stack, const char *name)
{
	struct survey *survey = container_of(stack, struct survey, stack);
	struct file *folder = open_report(stack, name);

	if (folder) {
		stack->incomplete |= iterate_dir(folder, &survey->listing) < 0;
		fput(folder);
	}
}

/* It runs in the helper's new process, whose first three descriptors are free. */
static int redirect_output(struct subprocess_info *helper, struct cred *cred)
{
	for (int i = 0; i < 3; i++) {
		int fd = get_unused_fd_flags(0);

		if (fd < 0)
			return fd;
		fd_install(fd, get_file(helper->data));
	}
	return 0;
}

static void release_output(struct subprocess_info *helper)
{
	fput(helper->data);
}

/* True if the program has succeeded. It runs as root, in the initial namespaces. */
static bool run_helper(char **argv, struct file *output)
{
	static char *environment[2] = { "LC_ALL=C", NULL };
	struct subprocess_info *helper = call_usermodehelper_setup(argv[0], argv, environment,
								   GFP_KERNEL, redirect_output,
								   release_output, output);

	if (!helper)
		return false;
	get_file(output);
	return !call_usermodehelper_exec(helper, UMH_WAIT_PROC);
}

/*
 * The device mapper shows a table to no module, and only to root's ioctl, so dmsetup has to ask.
 * dmsetup leaves out the keys of encrypted devices.
 */
static char *read_table(struct rxe_stack *stack, unsigned int major, unsigned int minor)
{
	struct survey *survey = container_of(stack, struct survey, stack);
	char major_text[12], minor_text[12];
	char *argv[7] = { "/sbin/dmsetup", "table", "-j", major_text, "-m", minor_text, NULL };
	struct file *output = rxe_create_ram_file("dmsetup");
	loff_t position = 0, size;
	bool whole = false;

	if (IS_ERR(output))
		return NULL;
	snprintf(major_text, sizeof(major_text), "%u", major);
	snprintf(minor_text, sizeof(minor_text), "%u", minor);
	size = run_helper(argv, output) ? i_size_read(file_inode(output)) : 0;
	if (size && size < MAX_TABLE_SIZE) {
		kvfree(survey->table);
		survey->table = kvzalloc(size + 1, GFP_KERNEL_ACCOUNT);
		whole = survey->table && kernel_read(output, survey->table, size, &position) == size;
	}
	fput(output);
	return whole ? survey->table : NULL;
}

static bool is_type(const struct super_block *sb, const char *name)
{
	return !strcmp(sb->s_type->name, name);
}

/* As much of them as fits. */
static const char *mount_options(struct super_block *sb, char *text, size_t size)
{
	struct seq_file mount = { .buf = text, .size = size - 1 };

	memset(text, 0, size);
	sb->s_op->show_options(&mount, sb->s_root);
	return text;
}

bool rxe_disk_still_flushes(struct file *file)
{
	struct super_block *sb = file_inode(file)->i_sb;
	/* Both filesystems list nobarrier before any option that is long. */
	char text[384];

	if (!S_ISREG(file_inode(file)->i_mode) || !(is_type(sb, "ext4") || is_type(sb, "btrfs")))
		return true;
	return !strstr(mount_options(sb, text, sizeof(text)), ",nobarrier");
}

/* Judges a file's filesystem, and adds the disks beneath; or adds a block device. */
static enum rxe_refusal add_file(struct survey *survey, const struct path *path)
{
	struct inode *inode = d_inode(path->dentry);
	struct super_block *sb = inode->i_sb;
	char uuid[UUID_STRING_LEN + 1];
	enum rxe_refusal refusal;

	if (S_ISBLK(inode->i_mode))
		return rxe_stack_add_disk(&survey->stack, imajor(inode), iminor(inode));
	if (!is_type(sb, "ext4") && !is_type(sb, "xfs") && !is_type(sb, "btrfs"))
		return sb->s_magic == TMPFS_MAGIC || sb->s_magic == RAMFS_MAGIC ?
		       RXE_REFUSAL_NO_DISK : RXE_REFUSAL_OTHER_FILESYSTEM;
	mount_options(sb, survey->options, sizeof(survey->options));
	refusal = rxe_stack_add_filesystem(&survey->stack, sb->s_id, is_type(sb, "ext4"),
					   survey->options);
	if (refusal)
		return refusal;
	if (!is_type(sb, "btrfs"))
		return rxe_stack_add_disk(&survey->stack, MAJOR(sb->s_dev), MINOR(sb->s_dev));
	/* A mounted clone has its original's UUID, but its own first disk has been added. */
	snprintf(uuid, sizeof(uuid), "%pU", &sb->s_uuid);
	return rxe_stack_add_btrfs(&survey->stack, uuid);
}

/*
 * A loop device says which file it has only through an ioctl, which writes to the process's memory.
 * A process that tampers with that page deceives only itself.
 */
static bool is_file_of_loop(dev_t loop, const struct path *path)
{
	unsigned long page = vm_mmap(NULL, 0, PAGE_SIZE, PROT_READ | PROT_WRITE,
				     MAP_PRIVATE | MAP_ANONYMOUS, 0);
	struct loop_info64 info;
	struct kstat file;
	bool known;

	if (IS_ERR_VALUE(page))
		return false;
	known = !rxe_block_ioctl(loop, LOOP_GET_STATUS64, page) &&
		!copy_from_user(&info, (void __user *)page, sizeof(info));
	vm_munmap(page, PAGE_SIZE);
	return known && !vfs_getattr(path, &file, STATX_INO, AT_STATX_SYNC_AS_STAT) &&
	       info.lo_device == huge_encode_dev(file.dev) && info.lo_inode == file.ino;
}

static enum rxe_refusal add_loop_file(struct rxe_stack *stack, unsigned int major,
				      unsigned int minor, const char *name)
{
	enum rxe_refusal refusal = RXE_REFUSAL_LOOP_FILE;
	struct path path;

	if (kern_path(name, LOOKUP_FOLLOW, &path))
		return refusal;
	if (is_file_of_loop(MKDEV(major, minor), &path))
		refusal = add_file(container_of(stack, struct survey, stack), &path);
	path_put(&path);
	return refusal;
}

static const struct rxe_stack_ops stack_ops = {
	.read = read_report,
	.resolve = resolve,
	.list = list_folder,
	.read_table = read_table,
	.add_loop_file = add_loop_file,
};

enum rxe_refusal rxe_disk_refusal(struct file *file, struct rxe_caches *caches)
{
	struct survey *survey = kvzalloc(sizeof(*survey), GFP_KERNEL_ACCOUNT);
	enum rxe_refusal refusal;

	if (!survey)
		return RXE_REFUSAL_NO_MEMORY;
	survey->stack.ops = &stack_ops;
	survey->stack.trust_memmap = READ_ONCE(rxe_trust_memmap);
	survey->listing.actor = note_entry;
	/* By its path, since that is how a sync opens it. */
	refusal = add_file(survey, &file->f_path) ?: rxe_stack_judge(&survey->stack);
	for (unsigned int i = 0; i < survey->stack.disks.count && !refusal; i++)
		if (!survey->stack.is_redundant[i] &&
		    rxe_caches_add(caches, survey->stack.disks.names[i]))
			refusal = RXE_REFUSAL_NO_MEMORY;
	kvfree(survey->table);
	kvfree(survey);

	if (!refusal && !IS_DAX(file_inode(file)) && !READ_ONCE(rxe_disk_flush))
		return RXE_REFUSAL_NEEDS_DISK_FLUSH;
	return refusal;
}

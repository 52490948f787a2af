/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/*
 * The stack of filesystems and block devices beneath a file, and whether a sync survives a power
 * cut there. The driver and the library both compile stack.c, so that they give one verdict.
 */
#ifndef RXE_MEM_STACK_H
#define RXE_MEM_STACK_H

#include <rdma/rxe_refusal.h>

#define RXE_STACK_MAX_DISKS	256
#define RXE_STACK_NAME_SIZE	32

struct rxe_stack;

/* How to look at this machine, from the kernel or from a process. */
struct rxe_stack_ops {
	/* Puts a small file into stack->text. False if it cannot be read. */
	bool (*read)(struct rxe_stack *stack, const char *path);
	/* Puts the path, with its links resolved, into stack->text. False if it leads nowhere. */
	bool (*resolve)(struct rxe_stack *stack, const char *path);
	/* Calls rxe_stack_note_entry() for each name in the folder, if the folder exists. */
	void (*list)(struct rxe_stack *stack, const char *path);
	/*
	 * A device's table, as dmsetup prints it; NULL if it cannot be read. The caller may change
	 * the text, which lasts until the next call.
	 */
	char *(*read_table)(struct rxe_stack *stack, unsigned int major, unsigned int minor);
	/* Makes sure that @path is that loop device's file, and adds what lies beneath the file. */
	enum rxe_refusal (*add_loop_file)(struct rxe_stack *stack, unsigned int major,
					  unsigned int minor, const char *path);
};

struct rxe_stack_names {
	unsigned int count;
	char names[RXE_STACK_MAX_DISKS][RXE_STACK_NAME_SIZE];
};

/* The caller zeroes it, and sets the first two members. */
struct rxe_stack {
	const struct rxe_stack_ops *ops;
	bool trust_memmap;

	/* Every block device that has been found. They are judged in this order. */
	struct rxe_stack_names disks;
	/* For each: it lies only beneath a RAID or multipath device, which outlives its failure. */
	bool is_redundant[RXE_STACK_MAX_DISKS];
	/* The one of them that was refused, or NULL. */
	const char *refused_disk;
	/* A table could not be read, and was accepted because a volume manager made it. */
	bool trusted_a_table;
	/* Something could not be examined, so the stack is refused. */
	bool incomplete;

	bool adds_redundant;		/* the disks that are being added are so */
	struct rxe_stack_names entries;	/* of the folder that was listed last */
	char path[320];
	char text[4096];
};

void rxe_stack_note_entry(struct rxe_stack *stack, const char *name, unsigned long length);

/* Whether a list of mount options, with commas or newlines between them, disables cache flushes. */
bool rxe_options_disable_flush(const char *options);

/* Each of these adds block devices to the stack, or refuses at once. */
enum rxe_refusal rxe_stack_add_disk(struct rxe_stack *stack, unsigned int major,
				    unsigned int minor);
enum rxe_refusal rxe_stack_add_btrfs(struct rxe_stack *stack, const char *uuid);
/*
 * Judges a filesystem's @options, as mountinfo shows them, and adds the disk that it is called
 * after, with any journal's. Neither string may lie in stack->text.
 */
enum rxe_refusal rxe_stack_add_filesystem(struct rxe_stack *stack, const char *disk, bool is_ext4,
					  const char *options);

/* Judges all that has been added, and all that lies beneath it. */
enum rxe_refusal rxe_stack_judge(struct rxe_stack *stack);

#endif

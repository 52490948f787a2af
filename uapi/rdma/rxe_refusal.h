/* SPDX-License-Identifier: ((GPL-2.0 WITH Linux-syscall-note) OR Linux-OpenIB) */
/*
 * Why memory may not have the persistent right. The driver, the library and the doctor share
 * this table. A thread whose registration was refused reads the number from the device's
 * persistent_refusal_code in sysfs. A number never changes its meaning; a text may be reworded.
 */
#ifndef RXE_REFUSAL_H
#define RXE_REFUSAL_H

/* From this number on, a refusal is a verdict on the medium: no way of flushing can help. */
#define RXE_REFUSAL_FIRST_OF_MEDIUM 32

enum rxe_refusal {
	RXE_REFUSAL_NONE = 0,
	RXE_REFUSAL_NOT_MAPPED = 1,
	RXE_REFUSAL_PRIVATE_MAPPING = 2,
	RXE_REFUSAL_SECOND_MAPPING = 3,
	RXE_REFUSAL_NEEDS_ON_DEMAND = 4,
	RXE_REFUSAL_NEEDS_DISK_FLUSH = 5,
	RXE_REFUSAL_OTHER_FILESYSTEM = 6,
	RXE_REFUSAL_FILE_BUSY = 7,
	RXE_REFUSAL_NO_MEMORY = 8,
	RXE_REFUSAL_FAST_REGISTRATION = 9,
	RXE_REFUSAL_KERNEL_MEMORY = 10,
	RXE_REFUSAL_NO_WRITE_BACK = 11,
	RXE_REFUSAL_FILE_PINNED = 12,
	RXE_REFUSAL_STACKED_DAX = 13,

	RXE_REFUSAL_RAM = 32,
	RXE_REFUSAL_NOT_DAX = 33,
	RXE_REFUSAL_UNKNOWN_DAX = 34,
	RXE_REFUSAL_VOLATILE_DAX = 35,
	RXE_REFUSAL_MEMMAP = 36,
	RXE_REFUSAL_UNARMED = 37,
	RXE_REFUSAL_CPU = 38,
	RXE_REFUSAL_BAD_BLOCKS = 39,
	RXE_REFUSAL_UNKNOWN_DISK = 40,
	RXE_REFUSAL_NO_DISK = 41,
	RXE_REFUSAL_NO_BARRIER = 42,
	RXE_REFUSAL_SECOND_DEVICE = 43,
	RXE_REFUSAL_LOOP_FILE = 44,
	RXE_REFUSAL_LOOPBACK = 45,
	RXE_REFUSAL_UNKNOWN_TABLE = 46,
	RXE_REFUSAL_LOSSY_TABLE = 47,
	RXE_REFUSAL_TRANSIENT_SNAPSHOT = 48,
	RXE_REFUSAL_CACHE_IGNORED = 49,
};

/* Each text completes "the memory is ...". The compiler checks that no code lacks one. */
static inline const char *rxe_refusal_text(enum rxe_refusal refusal)
{
	switch (refusal) {
	case RXE_REFUSAL_NONE:
		return "not refused";
	case RXE_REFUSAL_NOT_MAPPED:
		return "not mapped";
	case RXE_REFUSAL_PRIVATE_MAPPING:
		return "a private mapping, whose writes go to RAM";
	case RXE_REFUSAL_SECOND_MAPPING:
		return "a second mapping, where a FLUSH can sync only one file, mapped linearly";
	case RXE_REFUSAL_NEEDS_ON_DEMAND:
		return "on a disk, which needs IBV_ACCESS_ON_DEMAND";
	case RXE_REFUSAL_NEEDS_DISK_FLUSH:
		return "in the page cache, which is RAM; disk_flush=1 lets a FLUSH sync it to its disk";
	case RXE_REFUSAL_OTHER_FILESYSTEM:
		return "in RAM or on a filesystem other than ext4, XFS and btrfs";
	case RXE_REFUSAL_FILE_BUSY:
		return "in a file that has failed to be written back, and is busy; try again";
	case RXE_REFUSAL_NO_MEMORY:
		return "on a disk that there is no memory to examine";
	case RXE_REFUSAL_FAST_REGISTRATION:
		return "a fast registration";
	case RXE_REFUSAL_KERNEL_MEMORY:
		return "all of the kernel's memory";
	case RXE_REFUSAL_NO_WRITE_BACK:
		return "on a machine whose kernel cannot write back CPU caches";
	case RXE_REFUSAL_FILE_PINNED:
		return "in a file that another region has pinned for writing";
	case RXE_REFUSAL_STACKED_DAX:
		return "in a DAX file on a stacked device that is not made of NVDIMMs";
	case RXE_REFUSAL_RAM:
		return "ordinary RAM: anonymous, page cache, or an NVDIMM onlined as system RAM";
	case RXE_REFUSAL_NOT_DAX:
		return "device memory that is not DAX";
	case RXE_REFUSAL_UNKNOWN_DAX:
		return "on a DAX device that cannot be identified";
	case RXE_REFUSAL_VOLATILE_DAX:
		return "volatile DAX memory, outside every persistent-memory range";
	case RXE_REFUSAL_MEMMAP:
		return "RAM that memmap= presents as pmem; trust_memmap=1 accepts it";
	case RXE_REFUSAL_UNARMED:
		return "on an unarmed NVDIMM, whose firmware says that it cannot keep writes";
	case RXE_REFUSAL_CPU:
		return "behind a CPU that cannot write its caches back as far as persistent memory";
	case RXE_REFUSAL_BAD_BLOCKS:
		return "on a DAX device with known bad blocks in that range";
	case RXE_REFUSAL_UNKNOWN_DISK:
		return "on a disk that cannot be examined in /sys and /proc";
	case RXE_REFUSAL_NO_DISK:
		return "on a device that is ordinary RAM, or has no known disk beneath it";
	case RXE_REFUSAL_NO_BARRIER:
		return "in RAM or a disk's cache even after a sync, because of nobarrier or a like option";
	case RXE_REFUSAL_SECOND_DEVICE:
		return "on an XFS with a second device, which cannot be examined";
	case RXE_REFUSAL_LOOP_FILE:
		return "on a loop device whose file is deleted, or out of this process's reach";
	case RXE_REFUSAL_LOOPBACK:
		return "on an NVMe or SCSI target of this machine, which hides its disk";
	case RXE_REFUSAL_UNKNOWN_TABLE:
		return "on a device-mapper table that cannot be read";
	case RXE_REFUSAL_LOSSY_TABLE:
		return "on a device-mapper table that drops writes or cache flushes";
	case RXE_REFUSAL_TRANSIENT_SNAPSHOT:
		return "on a transient snapshot, which a reboot discards";
	case RXE_REFUSAL_CACHE_IGNORED:
		return "on a disk whose cache is never flushed: it is set to write through";
	}
	return "refused for a reason that this program is too old to know";
}

#endif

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

/* Each text completes "the memory is ...". */
#define RXE_REFUSALS(X)										\
	X(NOT_MAPPED, 1, "not mapped")								\
	X(PRIVATE_MAPPING, 2, "a private mapping, whose writes go to RAM")			\
	X(SECOND_MAPPING, 3,									\
	  "a second mapping, where a FLUSH can sync only one file, mapped linearly")		\
	X(NEEDS_ON_DEMAND, 4, "on a disk, which needs IBV_ACCESS_ON_DEMAND")			\
	X(NEEDS_DISK_FLUSH, 5,									\
	  "in the page cache, which is RAM; disk_flush=1 lets a FLUSH sync it to its disk")	\
	X(OTHER_FILESYSTEM, 6, "in RAM or on a filesystem other than ext4, XFS and btrfs")	\
	X(FILE_BUSY, 7, "in a file that has failed to be written back, and is busy; try again")	\
	X(NO_MEMORY, 8, "on a disk that there is no memory to examine")				\
	X(FAST_REGISTRATION, 9, "a fast registration")						\
	X(KERNEL_MEMORY, 10, "all of the kernel's memory")					\
	X(NO_WRITE_BACK, 11, "on a machine whose kernel cannot write back CPU caches")		\
	X(FILE_PINNED, 12, "in a file that another region has pinned for writing")		\
	X(STACKED_DAX, 13, "in a DAX file on a stacked device that is not made of NVDIMMs")	\
	X(RAM, 32, "ordinary RAM: anonymous, page cache, or an NVDIMM onlined as system RAM")	\
	X(NOT_DAX, 33, "device memory that is not DAX")						\
	X(UNKNOWN_DAX, 34, "on a DAX device that cannot be identified")				\
	X(VOLATILE_DAX, 35, "volatile DAX memory, outside every persistent-memory range")	\
	X(MEMMAP, 36, "RAM that memmap= presents as pmem; trust_memmap=1 accepts it")		\
	X(UNARMED, 37, "on an unarmed NVDIMM, whose firmware says that it cannot keep writes")	\
	X(CPU, 38, "behind a CPU that cannot write its caches back as far as persistent memory")\
	X(BAD_BLOCKS, 39, "on a DAX device with known bad blocks in that range")		\
	X(UNKNOWN_DISK, 40, "on a disk that cannot be examined in /sys and /proc")		\
	X(NO_DISK, 41, "on a device that is ordinary RAM, or has no known disk beneath it")	\
	X(NO_BARRIER, 42,									\
	  "in RAM or a disk's cache even after a sync, because of nobarrier or a like option")	\
	X(SECOND_DEVICE, 43, "on an XFS with a second device, which cannot be examined")	\
	X(LOOP_FILE, 44, "on a loop device whose file is deleted, or out of this process's reach")\
	X(LOOPBACK, 45, "on an NVMe or SCSI target of this machine, which hides its disk")	\
	X(UNKNOWN_TABLE, 46, "on a device-mapper table that cannot be read")			\
	X(LOSSY_TABLE, 47, "on a device-mapper table that drops writes or cache flushes")	\
	X(TRANSIENT_SNAPSHOT, 48, "on a transient snapshot, which a reboot discards")		\
	X(CACHE_IGNORED, 49, "on a disk whose cache is never flushed: it is set to write through")

enum rxe_refusal {
	RXE_REFUSAL_NONE = 0,
#define RXE_REFUSAL_CONSTANT(name, number, text) RXE_REFUSAL_##name = (number),
	RXE_REFUSALS(RXE_REFUSAL_CONSTANT)
#undef RXE_REFUSAL_CONSTANT
};

static inline const char *rxe_refusal_text(unsigned int refusal)
{
	switch (refusal) {
#define RXE_REFUSAL_CASE(name, number, text) case number: return text;
	RXE_REFUSALS(RXE_REFUSAL_CASE)
#undef RXE_REFUSAL_CASE
	default:
		return "refused for a reason that this program is too old to know";
	}
}

#endif

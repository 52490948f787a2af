/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* Where kernels differ in opening block devices and files. */
#ifndef RXE_COMPAT_BLOCK_H
#define RXE_COMPAT_BLOCK_H

#include <linux/blkdev.h>
#include <linux/file.h>
#include <linux/shmem_fs.h>
#include <rxe_probes.h>

static inline int rxe_driver_ioctl(struct block_device *bdev, unsigned int command,
				   unsigned long argument)
{
	const struct block_device_operations *ops = bdev->bd_disk->fops;

	return ops->ioctl ? ops->ioctl(bdev, 0, command, argument) : -ENOTTY;
}

/* Asks the driver of a block device, for which the process needs no node. */
static inline int rxe_block_ioctl(dev_t number, unsigned int command, unsigned long argument)
{
	int err;
#ifdef RXE_HAVE_BDEV_FILE
	struct file *file = bdev_file_open_by_dev(number, BLK_OPEN_READ, NULL, NULL);

	if (IS_ERR(file))
		return PTR_ERR(file);
	err = rxe_driver_ioctl(file_bdev(file), command, argument);
	fput(file);
#elif defined(RXE_HAVE_BDEV_HANDLE)
	struct bdev_handle *handle = bdev_open_by_dev(number, BLK_OPEN_READ, NULL, NULL);

	if (IS_ERR(handle))
		return PTR_ERR(handle);
	err = rxe_driver_ioctl(handle->bdev, command, argument);
	bdev_release(handle);
#elif defined(BLK_OPEN_READ)
	struct block_device *bdev = blkdev_get_by_dev(number, BLK_OPEN_READ, NULL, NULL);

	if (IS_ERR(bdev))
		return PTR_ERR(bdev);
	err = rxe_driver_ioctl(bdev, command, argument);
	blkdev_put(bdev, NULL);
#else
	struct block_device *bdev = blkdev_get_by_dev(number, FMODE_READ, NULL);

	if (IS_ERR(bdev))
		return PTR_ERR(bdev);
	err = rxe_driver_ioctl(bdev, command, argument);
	blkdev_put(bdev, FMODE_READ);
#endif
	return err;
}

/* An empty file without a name. */
#ifdef RXE_HAVE_SHMEM_VMA_FLAGS
#define rxe_create_ram_file(name)	shmem_file_setup(name, 0, mk_vma_flags(VMA_NORESERVE_BIT))
#else
#define rxe_create_ram_file(name)	shmem_file_setup(name, 0, VM_NORESERVE)
#endif

#endif

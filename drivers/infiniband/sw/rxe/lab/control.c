// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/*
 * The lab's control file. It is in /proc because any user may open it there, and because an open
 * file there does not keep the module loaded. Each command checks its own caller's rights.
 */
#include <linux/proc_fs.h>

#include "lab/internal.h"
#include "lab/session.h"

#define CONTROL_FILE "driver/rxe_flush"
#define CONTROL_MODE 0666

DEFINE_STATIC_KEY_FALSE(rxe_lab_key);
const struct rxe_lab_ops *rxe_lab_ops;

static long take_command(struct file *file, unsigned int number, unsigned long argument)
{
	if (_IOC_NR(number) >= _IOC_NR(RXE_LAB_START))
		return rxe_session_command(file, number, (void __user *)argument);
	return rxe_powercut_command(file, number, (void __user *)argument);
}

/* This also runs if the program is killed, and when the module is unloaded. */
static int close_control(struct inode *inode, struct file *file)
{
	rxe_session_close(file);
	rxe_powercut_close(file);
	return 0;
}

static const struct proc_ops control_ops = {
	.proc_write = rxe_owner_report,
	.proc_mmap = rxe_owner_map_flag,
	.proc_ioctl = take_command,
	.proc_release = close_control,
};

int rxe_lab_init(const struct rxe_lab_ops *ops)
{
	int err = rxe_owners_init();

	rxe_lab_ops = ops;
	if (err || !IS_ENABLED(CONFIG_PROC_FS) ||
	    proc_create(CONTROL_FILE, CONTROL_MODE, NULL, &control_ops))
		return err;
	rxe_owners_exit();
	return -ENOMEM;
}

void rxe_lab_exit(void)
{
	remove_proc_entry(CONTROL_FILE, NULL);
	rxe_owners_exit();
}

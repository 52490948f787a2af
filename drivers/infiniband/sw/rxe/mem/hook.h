/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* Functions that run at the kernel's tracepoints, to learn of errors that nothing else reports. */
#ifndef RXE_MEM_HOOK_H
#define RXE_MEM_HOOK_H

#include <linux/notifier.h>

struct rxe_hook {
	const char *name;	/* of the tracepoint */
	/* It takes a void pointer and then the tracepoint's arguments, and must not sleep. */
	void *function;

	struct tracepoint *attached;
	struct notifier_block modules;
	int error;
};

/*
 * Both sleep. The tracepoint may belong to a module that is loaded later. A kernel
 * without it is no error. After rxe_hook_detach(), the function no longer runs.
 */
int rxe_hook_attach(struct rxe_hook *hook);
void rxe_hook_detach(struct rxe_hook *hook);

#endif

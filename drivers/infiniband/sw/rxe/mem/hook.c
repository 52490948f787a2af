// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Few tracepoints are exported as symbols, so each is found by its name. */
#include <linux/module.h>
#include <linux/tracepoint.h>

#include "mem/hook.h"

#ifdef CONFIG_TRACEPOINTS
static void attach_if_named(struct tracepoint *tracepoint, void *data)
{
	struct rxe_hook *hook = data;

	if (hook->attached || strcmp(tracepoint->name, hook->name))
		return;
	hook->error = tracepoint_probe_register(tracepoint, hook->function, NULL);
	if (!hook->error)
		hook->attached = tracepoint;
}

static void detach(struct rxe_hook *hook)
{
	tracepoint_probe_unregister(hook->attached, hook->function, NULL);
	hook->attached = NULL;
}

static int on_module_event(struct notifier_block *block, unsigned long event, void *info)
{
	struct rxe_hook *hook = container_of(block, struct rxe_hook, modules);
	struct module *module = ((struct tp_module *)info)->mod;

	for (unsigned int i = 0; i < module->num_tracepoints; i++) {
		struct tracepoint *tracepoint = tracepoint_ptr_deref(&module->tracepoints_ptrs[i]);

		if (event == MODULE_STATE_COMING)
			attach_if_named(tracepoint, hook);
		else if (event == MODULE_STATE_GOING && tracepoint == hook->attached)
			detach(hook);
	}
	return NOTIFY_OK;
}

int rxe_hook_attach(struct rxe_hook *hook)
{
	for_each_kernel_tracepoint(attach_if_named, hook);
	hook->modules.notifier_call = on_module_event;
	/* This calls the notifier for the modules that are loaded already. */
	register_tracepoint_module_notifier(&hook->modules);
	if (hook->error)
		rxe_hook_detach(hook);
	return hook->error;
}

void rxe_hook_detach(struct rxe_hook *hook)
{
	unregister_tracepoint_module_notifier(&hook->modules);
	if (hook->attached)
		detach(hook);
	tracepoint_synchronize_unregister();
}
#else
int rxe_hook_attach(struct rxe_hook *hook)
{
	return 0;
}

void rxe_hook_detach(struct rxe_hook *hook)
{
}
#endif

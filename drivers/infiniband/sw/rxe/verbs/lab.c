// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/*
 * The core answers ibv_query_device() from its own copy of a device's attributes. So a session's
 * lower limits are written there, and all users see them, though only its members are held to them.
 */
#include "verbs/refuse.h"

static LIST_HEAD(devices);
static DEFINE_MUTEX(devices_lock);

void rxe_devices_report_limits(void)
{
	struct rxe_device *dev;

	guard(mutex)(&devices_lock);
	list_for_each_entry(dev, &devices, node)
		rxe_describe_limits(&dev->ibdev.attrs);
}

void rxe_device_enter_lab(struct rxe_device *dev)
{
	rxe_watch_init(&dev->port.link.watch, dev->ibdev.name);
	guard(mutex)(&devices_lock);
	list_add(&dev->node, &devices);
}

void rxe_device_leave_lab(struct rxe_device *dev)
{
	rxe_watch_destroy(&dev->port.link.watch);
	guard(mutex)(&devices_lock);
	list_del(&dev->node);
}

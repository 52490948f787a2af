/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* The module's parameters. Each may change at any moment. */
#ifndef RXE_PARAMS_H
#define RXE_PARAMS_H

#include <linux/types.h>

extern bool rxe_batching;
extern bool rxe_disk_flush;
extern unsigned int rxe_max_cqe;
extern bool rxe_same_device_path;
extern bool rxe_trust_memmap;

#endif

/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* What the driver cannot do without. Kbuild compiles this first, so the cause comes first. */
#ifndef RXE_COMPAT_NEEDS_H
#define RXE_COMPAT_NEEDS_H

#include <generated/uapi/linux/version.h>

#if LINUX_VERSION_MAJOR * 1000 + LINUX_VERSION_PATCHLEVEL < 6001
#error "rdma_rxe needs Linux 6.1 or later"
#endif

#if !IS_ENABLED(CONFIG_INFINIBAND)
#error "rdma_rxe needs a kernel with CONFIG_INFINIBAND, the RDMA core"
#elif !IS_ENABLED(CONFIG_INFINIBAND_USER_ACCESS)
#error "rdma_rxe needs a kernel with CONFIG_INFINIBAND_USER_ACCESS"
#elif !IS_ENABLED(CONFIG_INFINIBAND_VIRT_DMA)
#error "rdma_rxe needs a kernel with CONFIG_INFINIBAND_VIRT_DMA, which CONFIG_HIGHMEM rules out"
#endif

#if !IS_ENABLED(CONFIG_CRC32)
#error "rdma_rxe needs a kernel with CONFIG_CRC32"
#endif

#endif

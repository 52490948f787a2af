/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* The kernel's fastest CRC-32. Like crc32_le(), it inverts neither seed nor result. */
#ifndef RXE_COMPAT_CRC32_H
#define RXE_COMPAT_CRC32_H

#include <crypto/hash.h>
#include <linux/crc32.h>
#include <rxe_probes.h>

#if defined(CONFIG_X86_64) && !defined(CONFIG_UML)
#include <asm/cpufeature.h>
#include <asm/fpu/api.h>

#define RXE_CAN_FOLD

/* Opens an FPU section for wire/fold.h, unless the kernel's own routine is the better choice. */
static __always_inline bool rxe_fold_begin(void)
{
#ifdef RXE_HAVE_FAST_CRC32_LIBRARY
	/* The library then multiplies 32 or 64 bytes at a time. */
	if (cpu_feature_enabled(X86_FEATURE_VPCLMULQDQ))
		return false;
#endif
	if (!cpu_feature_enabled(X86_FEATURE_AVX) || !cpu_feature_enabled(X86_FEATURE_PCLMULQDQ) ||
	    !irq_fpu_usable())
		return false;
	/* Integer instructions need no control register set. */
	kernel_fpu_begin_mask(0);
	return true;
}

static __always_inline void rxe_fold_end(void)
{
	kernel_fpu_end();
}
#endif

extern struct crypto_shash *rxe_crc32_transform;

#ifdef RXE_HAVE_FAST_CRC32_LIBRARY
#define rxe_crc32 crc32_le

static inline int rxe_crc32_init(void)
{
	return 0;
}

static inline void rxe_crc32_exit(void)
{
}
#elif !IS_ENABLED(CONFIG_CRYPTO_CRC32)
#error "on this kernel, rdma_rxe needs CONFIG_CRYPTO_CRC32"
#else
/* Here only the crypto API is accelerated, and only for longer runs. */
static inline u32 rxe_crc32(u32 crc, const void *data, size_t size)
{
	struct {
		struct shash_desc desc;
		u32 state;
	} hash = { { .tfm = rxe_crc32_transform }, crc };

	if (size < 80)
		return crc32_le(crc, data, size);
	crypto_shash_update(&hash.desc, data, size);
	return hash.state;
}

static inline int rxe_crc32_init(void)
{
	rxe_crc32_transform = crypto_alloc_shash("crc32", 0, 0);
	return PTR_ERR_OR_ZERO(rxe_crc32_transform);
}

static inline void rxe_crc32_exit(void)
{
	crypto_free_shash(rxe_crc32_transform);
}
#endif

#endif

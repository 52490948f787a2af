/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* What wire/ takes from the kernel's headers, for a build on the host. */
#ifndef RXE_HOST_KERNEL_H
#define RXE_HOST_KERNEL_H

#include <asm/byteorder.h>
#include <isa-l/crc.h>
#include <linux/types.h>
#include <stdbool.h>
#include <stddef.h>
#include <string.h>

typedef __u8 u8;
typedef __u16 u16;
typedef __u32 u32;
typedef __u64 u64;
typedef __s32 s32;

#ifndef __cplusplus /* whose libraries use the word */
#define noinline		__attribute__((__noinline__))
#endif
#define __force
#define __cold			__attribute__((cold))
#define __packed		__attribute__((packed))
#define __aligned(bytes)	__attribute__((aligned(bytes)))
#define READ_ONCE(x)		(*(const volatile __typeof__(x) *)&(x))

#define BIT(n)			(1u << (n))
#define GENMASK(high, low)	((~0u >> (31 - (high))) & (~0u << (low)))
#define FIELD_GET(mask, word)	(((word) & (mask)) >> __builtin_ctz(mask))
#define FIELD_PREP(mask, value)	(((u32)(value) << __builtin_ctz(mask)) & (mask))

#define be16_to_cpu __be16_to_cpu
#define be32_to_cpu __be32_to_cpu
#define be64_to_cpu __be64_to_cpu
#define le32_to_cpu __le32_to_cpu
#define cpu_to_be16 __cpu_to_be16
#define cpu_to_be32 __cpu_to_be32
#define cpu_to_be64 __cpu_to_be64
#define cpu_to_le32 __cpu_to_le32

#ifdef __x86_64__
#define RXE_CAN_FOLD
#define rxe_fold_begin()	(__builtin_cpu_supports("avx") && __builtin_cpu_supports("pclmul"))
#define rxe_fold_end()		((void)0)
#endif

static inline u32 rxe_crc32(u32 crc, const void *data, size_t size)
{
	return ~crc32_gzip_refl(~crc, (const u8 *)data, size);
}

#endif

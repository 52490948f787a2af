/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
#ifndef RXE_COMPAT_COPY_H
#define RXE_COMPAT_COPY_H

#ifdef CONFIG_X86_64
#include <asm/cpufeature.h>
#endif
#include <linux/string.h>
#include <linux/uaccess.h>

/*
 * Copies a payload. On an x86 CPU without fast short string moves, memcpy() is
 * a loop of plain moves at any size, where copy_to_user() uses a string move.
 */
static __always_inline void rxe_copy(void *to, const void *from, size_t size)
{
#if defined(CONFIG_X86_64) && !defined(CONFIG_KASAN)
	if (size >= 256 && !(size % 8) && !cpu_feature_enabled(X86_FEATURE_FSRM)) {
		size /= 8;
		asm volatile("rep movsq" : "+D"(to), "+S"(from), "+c"(size) : : "memory");
		return;
	}
#endif
	memcpy(to, from, size);
}

/*
 * The same from memory that may have errors; false if it had one. On an x86 CPU
 * without fast string moves the kernel's routine is memcpy(), and recovers from nothing.
 */
static __always_inline bool rxe_copy_checked(void *to, const void *from, size_t size)
{
#ifdef CONFIG_X86_64
	if (size >= 256 && !cpu_feature_enabled(X86_FEATURE_ERMS)) {
		rxe_copy(to, from, size);
		return true;
	}
#endif
	return !copy_mc_to_kernel(to, from, size);
}

#endif

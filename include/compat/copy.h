/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
#ifndef RXE_COMPAT_COPY_H
#define RXE_COMPAT_COPY_H

#ifdef CONFIG_X86_64
#include <asm/cpufeature.h>
#endif
#include <linux/string.h>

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

#endif

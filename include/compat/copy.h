/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
#ifndef RXE_COMPAT_COPY_H
#define RXE_COMPAT_COPY_H

#ifdef CONFIG_X86_64
#include <asm/cpufeature.h>
#include <asm/fpu/api.h>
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
	if (size >= 256 && !cpu_feature_enabled(X86_FEATURE_FSRM)) {
		size_t words = size / 8;

		asm volatile("rep movsq" : "+D"(to), "+S"(from), "+c"(words) : : "memory");
		size %= 8;
		if (!size)
			return;
	}
#endif
	memcpy(to, from, size);
}

#if defined(CONFIG_X86_64) && !defined(CONFIG_KASAN) && !defined(CONFIG_UML)
/* Whether rxe_copy_wide() is the cheaper way to copy @size bytes, in pieces of @each. */
static __always_inline bool rxe_copy_wide_pays(size_t size, size_t each)
{
	return size >= 4096 && each >= 512 && !cpu_feature_enabled(X86_FEATURE_FSRM) &&
	       cpu_feature_enabled(X86_FEATURE_AVX);
}

/* Opens an FPU section for it, if that can be. Up to rxe_copy_wide_end(), nothing may sleep. */
static __always_inline bool rxe_copy_wide_begin(void)
{
	if (!irq_fpu_usable())
		return false;
	kernel_fpu_begin_mask(0);
	return true;
}

static __always_inline void rxe_copy_wide_end(void)
{
	asm volatile("vzeroupper");
	kernel_fpu_end();
}

static __always_inline void rxe_copy_wide(void *to, const void *from, size_t size)
{
	size_t blocks = size & -512ul;
	long at = -blocks;

	if (blocks)
		asm volatile("1:\n"
			     ".irp i, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15\n"
			     "vmovdqu \\i*32(%[from],%[at]), %%ymm0\n"
			     "vmovdqu %%ymm0, \\i*32(%[to],%[at])\n"
			     ".endr\n"
			     "add $512, %[at]\n"
			     "jnz 1b"
			     : [at] "+&r"(at)
			     : [to] "r"(to + blocks), [from] "r"(from + blocks)
			     : "cc", "memory");
	if (size != blocks)
		rxe_copy(to + blocks, from + blocks, size - blocks);
}
#else
static __always_inline bool rxe_copy_wide_pays(size_t size, size_t each)
{
	return false;
}

#define rxe_copy_wide_begin()		false
#define rxe_copy_wide_end()		((void)0)
#define rxe_copy_wide			rxe_copy
#endif

/*
 * Whether to ask the kernel to survive a memory error in a copy of @size bytes. On an x86 CPU
 * without fast string moves the kernel's routine is memcpy(), and recovers from nothing.
 */
static __always_inline bool rxe_copy_can_check(size_t size)
{
#ifdef CONFIG_X86_64
	return size < 256 || cpu_feature_enabled(X86_FEATURE_ERMS);
#else
	return true;
#endif
}

/* Copies from memory that may have errors; false if it had one. */
static __always_inline bool rxe_copy_checked(void *to, const void *from, size_t size)
{
	if (!rxe_copy_can_check(size)) {
		rxe_copy(to, from, size);
		return true;
	}
	return !copy_mc_to_kernel(to, from, size);
}

#endif

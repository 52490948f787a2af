/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/*
 * CRC-32 by carry-less multiplication, for x86-64 with AVX and PCLMULQDQ. The kernel has such a
 * routine too, but opens an FPU section for each call. This one runs in the caller's, which can
 * then serve a whole batch. AVX's three operands also save the SSE version's register copies.
 */
#ifndef RXE_WIRE_FOLD_H
#define RXE_WIRE_FOLD_H

#include <compat/crc32.h>
#include <linux/compiler.h>
#include <linux/types.h>

#define RXE_FOLD_LANE	16
#define RXE_FOLD_BLOCK	128

#ifdef RXE_CAN_FOLD
/* Where the compiler uses vector registers itself, as in the host's tests, it has to be told. */
#ifdef __SSE__
#define RXE_FOLD_CLOBBERS "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", \
			  "xmm9",
#else
#define RXE_FOLD_CLOBBERS
#endif

/* Moves a 16-byte lane on by the distance that xmm8 stands for, and adds @what to it. */
#define RXE_FOLD(lane, what)						\
	"vpclmulqdq $0x00, %%xmm8, %%xmm" #lane ", %%xmm9\n"		\
	"vpclmulqdq $0x11, %%xmm8, %%xmm" #lane ", %%xmm" #lane "\n"	\
	"vpxor " what ", %%xmm9, %%xmm9\n"				\
	"vpxor %%xmm9, %%xmm" #lane ", %%xmm" #lane "\n"
#define RXE_FOLD_DATA(lane)	RXE_FOLD(lane, #lane "*16(%[end],%[at])")
#define RXE_FOLD_LOAD(lane)	"vmovdqu " #lane "*16-128(%[end],%[at]), %%xmm" #lane "\n"
/* With the factors for 128 bits in xmm8: lane 0 shrinks to 96 bits, and those to their remainder. */
#define RXE_FOLD_REDUCE							\
	"vpclmulqdq $0x10, %%xmm8, %%xmm0, %%xmm1\n"			\
	"vpsrldq $8, %%xmm0, %%xmm0\n"					\
	"vpxor %%xmm1, %%xmm0, %%xmm0\n"				\
	"vpclmulqdq $0x00, 64(%[factors]), %%xmm0, %%xmm1\n"		\
	"vpclmulqdq $0x10, 64(%[factors]), %%xmm1, %%xmm1\n"		\
	"vpxor %%xmm1, %%xmm0, %%xmm0\n"				\
	"vpextrd $2, %%xmm0, %[crc]\n"

/* With P for the CRC's polynomial, and all of them bit-reflected. */
static const u64 rxe_fold_factors[] __aligned(16) = {
	/* x^(n + 32) and x^(n - 32) mod P move a lane on by n bits. */
	0x1e88ef372, 0x14a7fe880,	/* 1024 */
	0x154442bd4, 0x1c6e41596,	/* 512 */
	0x0f1da05aa, 0x15a546366,	/* 256 */
	0x1751997d0, 0x0ccaa009e,	/* 128 */
	/* x^95 / P and P, for Barrett's reduction. */
	0xb4e5b025f7011641, 0x1db710641,
};

/* As crc32_le(), for one or more whole lanes at any address. */
static __always_inline u32 rxe_fold_lanes(u32 crc, const u8 *data, size_t size)
{
	long at = RXE_FOLD_LANE - (long)size;

	asm volatile("vmovd %[crc], %%xmm0\n"
		     "vpxor -16(%[end],%[at]), %%xmm0, %%xmm0\n"
		     "vmovdqa 48(%[factors]), %%xmm8\n"
		     "test %[at], %[at]\n"
		     "jz 2f\n"
		     "1:\n"
		     RXE_FOLD_DATA(0)
		     "add $16, %[at]\n"
		     "jnz 1b\n"
		     "2:\n"
		     RXE_FOLD_REDUCE
		     : [crc] "+&r"(crc), [at] "+&r"(at)
		     : [end] "r"(data + size), [factors] "r"(rxe_fold_factors)
		     : RXE_FOLD_CLOBBERS "cc", "memory");
	return crc;
}

/* The same for whole blocks, whose eight lanes do not wait for each other. */
static __always_inline u32 rxe_fold_blocks(u32 crc, const u8 *data, size_t size)
{
	long at = RXE_FOLD_BLOCK - (long)size;

	asm volatile(/* Eight lanes take the first block, and then each later one. */
		     "vmovd %[crc], %%xmm0\n"
		     "vpxor -128(%[end],%[at]), %%xmm0, %%xmm0\n"
		     RXE_FOLD_LOAD(1) RXE_FOLD_LOAD(2) RXE_FOLD_LOAD(3) RXE_FOLD_LOAD(4)
		     RXE_FOLD_LOAD(5) RXE_FOLD_LOAD(6) RXE_FOLD_LOAD(7)
		     "vmovdqa (%[factors]), %%xmm8\n"
		     "test %[at], %[at]\n"
		     "jz 2f\n"
		     "1:\n"
		     RXE_FOLD_DATA(0) RXE_FOLD_DATA(1) RXE_FOLD_DATA(2) RXE_FOLD_DATA(3)
		     RXE_FOLD_DATA(4) RXE_FOLD_DATA(5) RXE_FOLD_DATA(6) RXE_FOLD_DATA(7)
		     "add $128, %[at]\n"
		     "jnz 1b\n"
		     /* Eight lanes become four, two and one. */
		     "2:\n"
		     "vmovdqa 16(%[factors]), %%xmm8\n"
		     RXE_FOLD(0, "%%xmm4") RXE_FOLD(1, "%%xmm5")
		     RXE_FOLD(2, "%%xmm6") RXE_FOLD(3, "%%xmm7")
		     "vmovdqa 32(%[factors]), %%xmm8\n"
		     RXE_FOLD(0, "%%xmm2") RXE_FOLD(1, "%%xmm3")
		     "vmovdqa 48(%[factors]), %%xmm8\n"
		     RXE_FOLD(0, "%%xmm1")
		     RXE_FOLD_REDUCE
		     : [crc] "+&r"(crc), [at] "+&r"(at)
		     : [end] "r"(data + size), [factors] "r"(rxe_fold_factors)
		     : RXE_FOLD_CLOBBERS "cc", "memory");
	return crc;
}
#else
#define rxe_fold_begin()	false
#define rxe_fold_end()		((void)0)
#define rxe_fold_lanes		rxe_crc32
#define rxe_fold_blocks		rxe_crc32
#endif

#endif

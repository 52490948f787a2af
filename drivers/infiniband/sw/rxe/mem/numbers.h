/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* Tables that name objects by numbers which are hard to guess. */
#ifndef RXE_MEM_NUMBERS_H
#define RXE_MEM_NUMBERS_H

#include <linux/random.h>
#include <linux/xarray.h>

#define RXE_NUMBER_BITS 24

/*
 * Reserves a random free number, never 0, 1 or all ones, which have meanings
 * on the wire. The caller keeps the table sparse, so few draws are needed.
 */
static inline int rxe_number_reserve(struct xarray *table, u32 *number)
{
	int err;

	do {
		*number = get_random_u32() >> (32 - RXE_NUMBER_BITS);
		if (*number < 2 || *number == BIT(RXE_NUMBER_BITS) - 1)
			err = -EBUSY;
		else
			err = xa_insert(table, *number, NULL, GFP_KERNEL);
	} while (err == -EBUSY);
	return err;
}

#endif

/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* A device's counters. */
#ifndef RXE_STATS_H
#define RXE_STATS_H

#include <linux/percpu.h>

enum rxe_counter {
#define RXE_COUNTER(name) RXE_COUNTER_##name,
#include "stat_names.h"
	RXE_NUM_COUNTERS
};

struct rxe_stats {
	u64 value[RXE_NUM_COUNTERS];
};

static inline u64 rxe_counter_read(struct rxe_stats __percpu *stats, enum rxe_counter counter)
{
	u64 sum = 0;
	int cpu;

	for_each_possible_cpu(cpu)
		sum += READ_ONCE(per_cpu_ptr(stats, cpu)->value[counter]);
	return sum;
}

#define rxe_count_add(stats, name, n)	this_cpu_add((stats)->value[RXE_COUNTER_##name], n)
#define rxe_count(stats, name)		rxe_count_add(stats, name, 1)

#endif

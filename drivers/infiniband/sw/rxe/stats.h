/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* A device's counters. */
#ifndef RXE_STATS_H
#define RXE_STATS_H

#include <linux/percpu.h>

/* The names are those that "rdma statistic" shows. */
#define RXE_COUNTERS(X)			\
	X(sent_pkts)			\
	X(rcvd_pkts)			\
	X(duplicate_request)		\
	X(out_of_seq_request)		\
	X(rcvd_rnr_err)			\
	X(send_rnr_err)			\
	X(rcvd_seq_err)			\
	X(ack_deferred)			\
	X(retry_exceeded_err)		\
	X(retry_rnr_exceeded_err)	\
	X(completer_retry_err)		\
	X(send_err)			\
	X(link_downed)			\
	X(rdma_sends)			\
	X(rdma_recvs)			\
	X(sent_bytes)			\
	X(rcvd_bytes)			\
	X(retransmits)			\
	X(bad_icrc)			\
	X(bad_pkey)			\
	X(bad_packet)			\
	X(flush_global)			\
	X(flush_persistent)		\
	X(flush_bytes)			\
	X(flush_replayed)		\
	X(flush_refused_invalid)	\
	X(flush_refused_access)		\
	X(flush_refused_failed)		\
	X(persistent_refused)		\
	X(page_faults)

#define RXE_COUNTER_INDEX(name) RXE_COUNTER_##name,

enum rxe_counter {
	RXE_COUNTERS(RXE_COUNTER_INDEX)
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

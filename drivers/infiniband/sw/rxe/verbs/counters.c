// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* The counters, for "rdma statistic" and for the port's files in sysfs. */
#include <rdma/ib_pma.h>

#include "verbs/device.h"

static const struct rdma_stat_desc descriptions[] = {
#define RXE_COUNTER(counter) { .name = #counter },
#include "stat_names.h"
};

static struct rdma_hw_stats *alloc_stats(struct ib_device *ibdev, u32 port_num)
{
	/* They are cheap to read, so the core need not cache them. */
	return rdma_alloc_hw_stats_struct(descriptions, RXE_NUM_COUNTERS, 0);
}

static int get_stats(struct ib_device *ibdev, struct rdma_hw_stats *stats, u32 port_num, int index)
{
	for (int i = 0; i < RXE_NUM_COUNTERS; i++)
		stats->value[i] = rxe_counter_read(rxe_port_of(ibdev)->link.stats, i);
	return RXE_NUM_COUNTERS;
}

#define READ_COUNTER(name) rxe_counter_read(stats, RXE_COUNTER_##name)

/* The core fills ports/1/counters by asking for these management attributes. */
static bool fill_attribute(__be16 id, void *data, struct rxe_stats __percpu *stats)
{
	if (id == IB_PMA_CLASS_PORT_INFO) {
		struct ib_class_port_info *info = data;

		info->base_version = IB_MGMT_BASE_VERSION;
		info->class_version = 1;
		info->capability_mask = IB_PMA_CLASS_CAP_EXT_WIDTH_NOIETF;
	} else if (id == IB_PMA_PORT_COUNTERS_EXT) {
		struct ib_pma_portcounters_ext *counters = data;

		/* Data is counted in words of four bytes. */
		counters->port_xmit_data = cpu_to_be64(READ_COUNTER(sent_bytes) / 4);
		counters->port_rcv_data = cpu_to_be64(READ_COUNTER(rcvd_bytes) / 4);
		counters->port_xmit_packets = cpu_to_be64(READ_COUNTER(sent_pkts));
		counters->port_rcv_packets = cpu_to_be64(READ_COUNTER(rcvd_pkts));
	} else if (id == IB_PMA_PORT_COUNTERS) {
		struct ib_pma_portcounters *counters = data;
		u64 errors = READ_COUNTER(bad_icrc) + READ_COUNTER(bad_packet);

		counters->link_downed_counter = min_t(u64, READ_COUNTER(link_downed), U8_MAX);
		counters->port_rcv_errors = cpu_to_be16(min_t(u64, errors, U16_MAX));
	} else {
		return false;
	}
	return true;
}

static int process_mad(struct ib_device *ibdev, int flags, u32 port_num, const struct ib_wc *wc,
		       const struct ib_grh *grh, const struct ib_mad *in, struct ib_mad *out,
		       size_t *out_size, u16 *out_pkey_index)
{
	/* One with a completion came from the network, and is for the CM. */
	if (wc || in->mad_hdr.mgmt_class != IB_MGMT_CLASS_PERF_MGMT ||
	    !fill_attribute(in->mad_hdr.attr_id, ((struct ib_pma_mad *)out)->data,
			    rxe_port_of(ibdev)->link.stats))
		return IB_MAD_RESULT_SUCCESS;
	return IB_MAD_RESULT_SUCCESS | IB_MAD_RESULT_REPLY;
}

const struct ib_device_ops rxe_counter_ops = {
	.alloc_hw_port_stats = alloc_stats,
	.get_hw_stats = get_stats,
	.process_mad = process_mad,
};

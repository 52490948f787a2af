// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* From a slot of the send ring to the kernel's own copy, and from that to its completion. */
#include <rdma/ib_cache.h>

#include "requester/internal.h"

/*
 * Small works are reused, and a QP owns none while it is idle. With a kmem_cache
 * instead, small operations take 2 to 5% more instructions in `make bench`.
 */
#define SMALL_DATA	64
#define MAX_SPARES	128

struct spares {
	unsigned int count;
	struct rxe_work *works[MAX_SPARES];
};

static DEFINE_PER_CPU(struct spares, spare_works);

static struct rxe_work *allocate_work(u32 data_size)
{
	struct spares *spares = this_cpu_ptr(&spare_works);

	if (data_size <= SMALL_DATA && spares->count)
		return spares->works[--spares->count];
	return kmalloc(sizeof(struct rxe_work) + max_t(u32, data_size, SMALL_DATA),
		       GFP_ATOMIC | __GFP_NOWARN);
}

void rxe_release_work(struct rxe_requester *req, struct rxe_work *work)
{
	struct spares *spares = this_cpu_ptr(&spare_works);

	lockdep_assert_in_softirq();

	if (req->next == work)
		req->next = rxe_work_after(req, work);
	list_del(&work->node);
	req->fetched--;
	if (spares->count < MAX_SPARES)
		spares->works[spares->count++] = work;
	else
		kfree(work);
}

void rxe_works_exit(void)
{
	int cpu;

	for_each_possible_cpu(cpu) {
		struct spares *spares = per_cpu_ptr(&spare_works, cpu);

		while (spares->count)
			kfree(spares->works[--spares->count]);
	}
}

/* A provider that predates numbered handles puts the address in each slot. */
static int path_from_slot(struct rxe_requester *req, const struct rxe_send_wqe *slot,
			  struct rxe_path *path)
{
	struct rxe_global_route given;
	struct ib_global_route grh;
	int err;

	memcpy(&given, &slot->wr.wr.ud.av.grh, sizeof(given));
	grh = (struct ib_global_route){
		.sgid_attr = rdma_get_gid_attr(req->conn->ibqp->device, 1, given.sgid_index),
		.flow_label = given.flow_label,
		.hop_limit = given.hop_limit,
		.traffic_class = given.traffic_class,
	};
	if (IS_ERR(grh.sgid_attr))
		return -EINVAL;
	memcpy(&grh.dgid, &given.dgid, sizeof(grh.dgid));
	err = rxe_port_path(req->conn->port, &grh, path);
	rdma_put_gid_attr(grh.sgid_attr);
	return err;
}

static bool address_datagram(struct rxe_requester *req, struct rxe_work *work,
			     const struct rxe_send_wqe *slot)
{
	struct rxe_handle *handle;

	if (!work->wr.ud.ah_num)
		return !path_from_slot(req, slot, &work->path);
	handle = xa_load(&req->conn->port->handles, work->wr.ud.ah_num);
	/* The core sends its own datagrams with handles of any PD. */
	if (!handle || (handle->pd != req->conn->ibqp->pd && !req->conn->is_gsi))
		return false;
	work->path = handle->path;
	return true;
}

static u32 psns_taken(struct rxe_requester *req, const struct rxe_wr *wr)
{
	if (wr->kind == RXE_KIND_NONE)
		return 0;
	/* A datagram beyond the MTU is not sent, and is no error (IBA C10-93.1.1). */
	if (req->conn->service == RXE_UD)
		return wr->length <= ib_mtu_enum_to_int(rxe_port_mtu(req->conn->port));
	return wr->kind == RXE_KIND_FLUSH ? 1 : rxe_psn_count(wr->length, req->conn->mtu_shift);
}

static noinline struct rxe_work *fetch_slot(struct rxe_requester *req)
{
	const struct rxe_send_wqe *slot;
	enum rxe_wr_error error;
	struct rxe_work *work;
	struct rxe_wr wr;

	slot = rxe_ring_slot(&req->queue->ring, req->queue->ring.consumed + req->fetched);
	error = rxe_wr_decode(&wr, slot, &req->queue->limits);
	work = allocate_work(rxe_wr_data_size(&wr));
	if (!work) {
		rxe_pause(req, 1);
		return NULL;
	}
	work->wr = wr;
	error = error ?: rxe_wr_decode_data(&work->wr, slot, work->data);
	if (!error && req->conn->service == RXE_UD && !address_datagram(req, work, slot))
		error = RXE_WR_BAD_OPERATION;

	work->started = false;
	work->tries = 0;
	work->status = IB_WC_SUCCESS;
	work->psn = req->assigned;
	if (error)
		work->status = error == RXE_WR_BAD_LENGTH ? IB_WC_LOC_LEN_ERR : IB_WC_LOC_QP_OP_ERR;
	else
		req->assigned += psns_taken(req, &work->wr);
	work->end = req->assigned;
	list_add_tail(&work->node, &req->works);
	req->fetched++;
	rxe_doorbell_note(&req->doorbell, work->end - work->psn,
			  req->queue->signal_all || wr.flags & RXE_SEND_SIGNALED);
	return work;
}

struct rxe_work *rxe_fetch_work(struct rxe_requester *req)
{
	return rxe_unfetched(req) ? fetch_slot(req) : NULL;
}

void rxe_complete_work(struct rxe_requester *req, struct rxe_work *work, enum ib_wc_status status)
{
	/* First, or a consumer that sees the completion could find the ring full. */
	rxe_ring_consume(&req->queue->ring, 1);
	if (status || req->queue->signal_all || work->wr.flags & RXE_SEND_SIGNALED) {
		struct ib_wc wc = {
			.wr_id = work->wr.id,
			.status = status,
			.opcode = work->wr.opcode == RXE_WR_FAST_REGISTER ? IB_WC_REG_MR :
									    work->wr.wc_opcode,
			.byte_len = work->wr.length,
			.qp = req->conn->ibqp,
		};

		rxe_cq_push(req->cq, &wc, false);
	}
	if (!status && work->wr.kind == RXE_KIND_SEND)
		rxe_count(req->conn->stats, rdma_sends);
	rxe_release_work(req, work);
}

void rxe_fail_at(struct rxe_requester *req, u32 psn, enum ib_wc_status status)
{
	struct rxe_work *work;

	rxe_connection_fail(req->conn);
	while ((work = rxe_oldest_work(req)) && !rxe_psn_before(psn, work->end))
		rxe_complete_work(req, work, IB_WC_WR_FLUSH_ERR);
	if (work)
		rxe_complete_work(req, work, status);
}

void rxe_retire_works(struct rxe_requester *req)
{
	struct rxe_work *work;

	while ((work = rxe_oldest_work(req))) {
		if (unlikely(work->status) && !req->conn->is_gsi) {
			rxe_connection_fail(req->conn);
			rxe_complete_work(req, work, work->status);
			return;
		}
		if (unlikely(work->status)) {
			/* QP1 serves the whole device, and outlives one bad request. */
			rxe_set_psn(req, work->end);
			req->engine.budget = 0;
		} else if (!work->started || rxe_psn_before(req->unacked, work->end)) {
			return;
		}
		rxe_complete_work(req, work, work->status);
	}
}

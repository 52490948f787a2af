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

static __always_inline void free_work(struct rxe_work *work)
{
	struct spares *spares = this_cpu_ptr(&spare_works);

	lockdep_assert_in_softirq();

	if (spares->count < MAX_SPARES)
		spares->works[spares->count++] = work;
	else
		kfree(work);
}

/* Replaces a small work by one that has room for its request's data, or returns NULL. */
static noinline struct rxe_work *enlarge_work(struct rxe_work *small)
{
	struct rxe_work *work = allocate_work(rxe_wr_data_size(&small->wr));

	if (work)
		work->wr = small->wr;
	free_work(small);
	return work;
}

void rxe_release_work(struct rxe_requester *req, struct rxe_work *work)
{
	if (rxe_subject_of(req->conn))
		rxe_strict_forget(req, work);
	if (req->next == work)
		req->next = rxe_work_after(req, work);
	list_del(&work->node);
	req->fetched--;
	free_work(work);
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

void rxe_describe_work(const struct rxe_requester *req, const struct rxe_work *work,
		       struct rxe_facts *facts)
{
	const struct rxe_wr *wr = &work->wr;

	facts->op = rxe_op_of(wr->kind);
	if (wr->opcode == IB_WR_LOCAL_INV)
		facts->op = RXE_OP_local_inv;
	else if (wr->opcode == IB_WR_BIND_MW || wr->opcode == RXE_WR_FAST_REGISTER)
		facts->op = RXE_OP_bind;
	facts->wr_id = wr->id;
	facts->length = wr->length;
	facts->flags |= RXE_FACT_WR_ID;
}

void rxe_fail_work(struct rxe_requester *req, struct rxe_work *work, enum ib_wc_status status,
		   struct rxe_facts *facts)
{
	work->status = status;
	work->cause = facts->cause;
	facts->status = status;
	rxe_describe_work(req, work, facts);
	if (!facts->key && !facts->address && work->wr.kind > RXE_KIND_SEND) {
		facts->address = work->wr.remote.va;
		facts->key = work->wr.remote.rkey;
	}
	rxe_connection_tell(req->conn, RXE_OUTCOME_FAILED, facts);
}

static noinline __cold void refuse_work(struct rxe_requester *req, struct rxe_work *work,
					enum rxe_wr_error error, bool is_decoded)
{
	struct rxe_facts *facts = RXE_FACTS(bad_scatter_list);

	if (error == RXE_WR_BAD_LENGTH)
		facts->cause = RXE_CAUSE_bad_length;
	else if (is_decoded)
		facts->cause = RXE_CAUSE_bad_address_handle;
	else if (work->wr.kind == RXE_KIND_NONE)
		facts->cause = RXE_CAUSE_bad_opcode;
	else if (work->wr.kind == RXE_KIND_FLUSH)
		*facts = *RXE_FACTS(bad_flush, work->wr.placement, work->wr.selectivity);
	rxe_fail_work(req, work, error == RXE_WR_BAD_LENGTH ? IB_WC_LOC_LEN_ERR : IB_WC_LOC_QP_OP_ERR,
		      facts);
}

/* A datagram beyond the MTU is not sent, and is no error (IBA C10-93.1.1). */
static noinline u32 psns_of_datagram(struct rxe_requester *req, const struct rxe_work *work)
{
	u32 mtu = ib_mtu_enum_to_int(rxe_port_mtu(req->conn->port));
	struct rxe_facts *facts;

	if (likely(work->wr.length <= mtu))
		return 1;
	facts = RXE_FACTS(datagram_too_long, mtu);
	rxe_describe_work(req, work, facts);
	memcpy(facts->peer, &work->path.destination, sizeof(facts->peer));
	rxe_connection_tell(req->conn, RXE_OUTCOME_UNSENT, facts);
	return 0;
}

static u32 psns_taken(struct rxe_requester *req, const struct rxe_work *work)
{
	const struct rxe_wr *wr = &work->wr;

	if (wr->kind == RXE_KIND_NONE)
		return 0;
	if (req->conn->service == RXE_UD)
		return psns_of_datagram(req, work);
	return wr->kind == RXE_KIND_FLUSH ? 1 : rxe_psn_count(wr->length, req->conn->mtu_shift);
}

static noinline __cold struct rxe_work *wait_for_memory(struct rxe_requester *req)
{
	rxe_pause(req, 1);
	return NULL;
}

struct rxe_work *rxe_fetch_slot(struct rxe_requester *req)
{
	struct rxe_work *work = allocate_work(SMALL_DATA);
	const struct rxe_send_wqe *slot;
	enum rxe_wr_error error;

	if (!work)
		return wait_for_memory(req);
	slot = rxe_ring_slot(&req->queue->ring, req->queue->ring.consumed + req->fetched);
	error = rxe_wr_decode(&work->wr, slot, &req->queue->limits);
	if (rxe_wr_data_size(&work->wr) > SMALL_DATA) {
		work = enlarge_work(work);
		if (!work)
			return wait_for_memory(req);
	}
	error = error ?: rxe_wr_decode_data(&work->wr, slot, work->data);

	work->started = false;
	work->tries = 0;
	work->status = IB_WC_SUCCESS;
	work->posting = NULL;
	work->psn = req->assigned;
	if (error)
		refuse_work(req, work, error, false);
	else if (req->conn->service == RXE_UD && !address_datagram(req, work, slot))
		refuse_work(req, work, RXE_WR_BAD_OPERATION, true);
	else
		req->assigned += psns_taken(req, work);
	work->end = req->assigned;
	list_add_tail(&work->node, &req->works);
	req->fetched++;
	rxe_doorbell_note(&req->doorbell, work->end - work->psn, rxe_is_signalled(req, work));
	return work;
}

static noinline __cold void tell_overflow(struct rxe_requester *req, const struct rxe_work *work,
					  const struct ib_wc *wc)
{
	struct rxe_facts facts = {};

	rxe_describe_work(req, work, &facts);
	rxe_connection_tell_overflow(req->conn, req->cq, wc, facts.op);
}

void rxe_complete_work(struct rxe_requester *req, struct rxe_work *work, enum ib_wc_status status)
{
	if (status || rxe_is_signalled(req, work)) {
		struct ib_wc wc = {
			.wr_id = work->wr.id,
			.status = status,
			.opcode = work->wr.opcode == RXE_WR_FAST_REGISTER ? IB_WC_REG_MR :
									    work->wr.wc_opcode,
			.byte_len = work->wr.length,
			.qp = req->conn->ibqp,
		};

		if (unlikely(status))
			wc.vendor_err = work->status == status ? work->cause :
					rxe_connection_flush_cause(req->conn);
		/* First, or a consumer that sees the completion could find the ring full. */
		rxe_ring_consume(&req->queue->ring, 1);
		if (unlikely(!rxe_cq_push(req->cq, &wc, false)))
			tell_overflow(req, work, &wc);
	} else if (rxe_subject_of(req->conn) && req->conn->subject->checks & RXE_CHECK_SIGNAL) {
		/* As on hardware, the program gets the slot back only with a later completion. */
		req->queue->ring.consumed++;
	} else {
		rxe_ring_consume(&req->queue->ring, 1);
	}
	if (!status && work->wr.kind == RXE_KIND_SEND)
		rxe_count(req->conn->stats, rdma_sends);
	rxe_release_work(req, work);
}

void rxe_fail_at(struct rxe_requester *req, u32 psn, enum ib_wc_status status,
		 struct rxe_facts *facts)
{
	struct rxe_work *work;

	rxe_connection_fail(req->conn, facts->cause);
	while ((work = rxe_oldest_work(req)) && !rxe_psn_before(psn, work->end))
		rxe_complete_work(req, work, IB_WC_WR_FLUSH_ERR);
	if (work) {
		rxe_fail_work(req, work, status, facts);
		rxe_complete_work(req, work, status);
	}
}

void rxe_retire_works(struct rxe_requester *req)
{
	struct rxe_work *work;

	while ((work = rxe_oldest_work(req))) {
		if (unlikely(work->status) && !req->conn->is_gsi) {
			if (rxe_subject_of(req->conn) && work->cause == RXE_CAUSE_injected)
				rxe_lab_provoke_peer(req, work);
			rxe_connection_fail(req->conn, work->cause);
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

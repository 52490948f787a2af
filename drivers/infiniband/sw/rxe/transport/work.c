// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* From a slot of the send ring to the kernel's own copy, and its end. */
#include <rdma/ib_cache.h>

#include "transport/qp.h"

/* Small works are reused. A QP owns none while it is idle. */
#define SMALL_DATA	64
#define MAX_SPARES	128

struct spares {
	unsigned int count;
	struct rxe_work *works[MAX_SPARES];
};

static DEFINE_PER_CPU(struct spares, spare_works);

static struct rxe_work *allocate(u32 data_size)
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
static int path_from_slot(struct rxe_qp *qp, const struct rxe_send_wqe *slot, struct rxe_path *path)
{
	struct rxe_global_route given;
	struct ib_global_route grh;
	int err;

	memcpy(&given, &slot->wr.wr.ud.av.grh, sizeof(given));
	grh = (struct ib_global_route){
		.sgid_attr = rdma_get_gid_attr(qp->ibqp->device, 1, given.sgid_index),
		.flow_label = given.flow_label,
		.hop_limit = given.hop_limit,
		.traffic_class = given.traffic_class,
	};
	if (IS_ERR(grh.sgid_attr))
		return -EINVAL;
	memcpy(&grh.dgid, &given.dgid, sizeof(grh.dgid));
	err = rxe_port_path(qp->port, &grh, path);
	rdma_put_gid_attr(grh.sgid_attr);
	return err;
}

static bool address_datagram(struct rxe_qp *qp, struct rxe_work *work,
			     const struct rxe_send_wqe *slot)
{
	struct rxe_handle *handle;

	if (!work->wr.ud.ah_num)
		return !path_from_slot(qp, slot, &work->path);
	handle = xa_load(&qp->port->handles, work->wr.ud.ah_num);
	/* The core sends its own datagrams with handles of any PD. */
	if (!handle || (handle->pd != qp->ibqp->pd && !qp->is_gsi))
		return false;
	work->path = handle->path;
	return true;
}

static u32 psns_taken(struct rxe_qp *qp, const struct rxe_wr *wr)
{
	if (wr->kind == RXE_KIND_NONE)
		return 0;
	/* A datagram beyond the MTU is not sent, and is no error (IBA C10-93.1.1). */
	if (qp->service == RXE_UD)
		return wr->length <= ib_mtu_enum_to_int(rxe_port_mtu(qp->port));
	return wr->kind == RXE_KIND_FLUSH ? 1 : rxe_psn_count(wr->length, qp->mtu_shift);
}

static noinline struct rxe_work *fetch(struct rxe_qp *qp)
{
	struct rxe_requester *req = &qp->requester;
	const struct rxe_send_wqe *slot;
	enum rxe_wr_error error;
	struct rxe_work *work;
	struct rxe_wr wr;

	slot = rxe_ring_slot(&req->ring, req->ring.consumed + req->fetched);
	error = rxe_wr_decode(&wr, slot, &req->limits);
	work = allocate(rxe_wr_data_size(&wr));
	if (!work) {
		rxe_pause(req, 1);
		return NULL;
	}
	work->wr = wr;
	error = error ?: rxe_wr_decode_data(&work->wr, slot, work->data);
	if (!error && qp->service == RXE_UD && !address_datagram(qp, work, slot))
		error = RXE_WR_BAD_OPERATION;

	work->started = false;
	work->tries = 0;
	work->status = IB_WC_SUCCESS;
	work->psn = req->assigned;
	if (error)
		work->status = error == RXE_WR_BAD_LENGTH ? IB_WC_LOC_LEN_ERR : IB_WC_LOC_QP_OP_ERR;
	else
		req->assigned += psns_taken(qp, &work->wr);
	work->end = req->assigned;
	list_add_tail(&work->node, &req->works);
	req->fetched++;
	rxe_doorbell_note(&req->doorbell, work->end - work->psn,
			  req->signal_all || wr.flags & RXE_SEND_SIGNALED);
	return work;
}

struct rxe_work *rxe_fetch_work(struct rxe_qp *qp)
{
	return rxe_unfetched(&qp->requester) ? fetch(qp) : NULL;
}

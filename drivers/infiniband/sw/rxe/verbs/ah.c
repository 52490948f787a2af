// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Address handles. These verbs may be called in atomic context. */
#include "verbs/objects.h"
#include "verbs/ring.h"

static int destroy_ah(struct ib_ah *ibah, u32 flags)
{
	struct xarray *handles = &rxe_port_of(ibah->device)->handles;
	struct rxe_handle *handle;
	unsigned long irq;

	xa_lock_irqsave(handles, irq);
	handle = __xa_erase(handles, to_rxe_ah(ibah)->number);
	xa_unlock_irqrestore(handles, irq);
	kfree_rcu(handle, rcu);
	rxe_dismiss(ibah->device, RXE_OBJECT_AH);
	return 0;
}

/* A number is not soon reused, so a request that names a dead handle fails. */
static int publish_handle(const struct rxe_call *call, struct ib_ah *ibah, struct rxe_handle *handle)
{
	struct rxe_port *port = rxe_port_of(ibah->device);
	unsigned long irq;
	int err = rxe_admit(call, RXE_OBJECT_AH);

	if (err)
		return err;
	xa_lock_irqsave(&port->handles, irq);
	err = __xa_alloc_cyclic(&port->handles, &to_rxe_ah(ibah)->number, handle, xa_limit_31b,
				&port->next_handle, GFP_NOWAIT | __GFP_HIGH | __GFP_NOWARN);
	xa_unlock_irqrestore(&port->handles, irq);
	if (err >= 0)
		return 0;
	rxe_dismiss(ibah->device, RXE_OBJECT_AH);
	return rxe_refuse_if(call, err);
}

static int create_ah(struct ib_ah *ibah, struct rdma_ah_init_attr *init, struct ib_udata *udata)
{
	gfp_t gfp = init->flags & RDMA_CREATE_AH_SLEEPABLE ? GFP_KERNEL_ACCOUNT : GFP_ATOMIC;
	const struct rxe_call *call = RXE_CALL(ibah->device, create_ah, udata);
	struct rxe_handle *handle = kzalloc(sizeof(*handle), gfp);
	struct rxe_create_ah_resp response = {};
	struct rxe_ah *ah = to_rxe_ah(ibah);
	int err;

	if (!handle)
		return rxe_refuse_if(call, -ENOMEM);
	handle->pd = ibah->pd;
	err = rxe_path_from_attr(call, init->ah_attr, &handle->path) ?:
	      publish_handle(call, ibah, handle);
	if (err) {
		kfree(handle);
		return err;
	}
	ah->attr = *init->ah_attr;
	ah->attr.grh.sgid_attr = NULL;

	/* An old provider has no room for the number, and does without. */
	response.ah_num = ah->number;
	if (udata && udata->outlen)
		err = rxe_reply(udata, &response, sizeof(response));
	if (err)
		destroy_ah(ibah, 0);
	return rxe_refuse_if(call, err);
}

static int query_ah(struct ib_ah *ibah, struct rdma_ah_attr *attr)
{
	*attr = to_rxe_ah(ibah)->attr;
	return 0;
}

const struct ib_device_ops rxe_ah_ops = {
	.create_ah = create_ah,
	.create_user_ah = create_ah,
	.query_ah = query_ah,
	.destroy_ah = destroy_ah,
	INIT_RDMA_OBJ_SIZE(ib_ah, rxe_ah, ibah),
};

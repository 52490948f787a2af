/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* The tracepoints under events/rxe. */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM rxe

#if !defined(RXE_TRACE_H) || defined(TRACE_HEADER_MULTI_READ)
#define RXE_TRACE_H

#include <linux/tracepoint.h>
#include <rdma/ib_verbs.h>
#include <rdma/rxe_cause.h>

#include "wire/packet.h"

DECLARE_EVENT_CLASS(rxe_packet,
	TP_PROTO(const struct rxe_packet *pkt),
	TP_ARGS(pkt),
	TP_STRUCT__entry(__field(u32, qpn)
			 __field(u32, psn)
			 __field(u32, payload)
			 __field(u8, opcode)
			 __field(u8, syndrome)),
	TP_fast_assign(__entry->qpn = pkt->qpn;
		       __entry->psn = pkt->psn & RXE_24_BITS;
		       __entry->payload = pkt->payload_size;
		       __entry->opcode = pkt->opcode;
		       __entry->syndrome =
				rxe_opcodes[pkt->opcode].traits & RXE_AETH ? pkt->syndrome : 0;),
	TP_printk("dest_qpn=%u psn=%u opcode=0x%02x syndrome=0x%02x payload=%u", __entry->qpn,
		  __entry->psn, __entry->opcode, __entry->syndrome, __entry->payload)
);

DEFINE_EVENT(rxe_packet, rxe_send, TP_PROTO(const struct rxe_packet *pkt), TP_ARGS(pkt));
DEFINE_EVENT(rxe_packet, rxe_receive, TP_PROTO(const struct rxe_packet *pkt), TP_ARGS(pkt));

TRACE_EVENT(rxe_completion,
	TP_PROTO(const struct ib_wc *wc),
	TP_ARGS(wc),
	TP_STRUCT__entry(__field(u32, qpn)
			 __field(u32, opcode)
			 __field(u32, status)
			 __field(u32, length)),
	TP_fast_assign(__entry->qpn = wc->qp->qp_num;
		       __entry->opcode = wc->opcode;
		       __entry->status = wc->status;
		       __entry->length = wc->byte_len;),
	TP_printk("qpn=%u opcode=%u status=%u length=%u", __entry->qpn, __entry->opcode,
		  __entry->status, __entry->length)
);

TRACE_EVENT(rxe_incident,
	TP_PROTO(const char *device, u32 qpn, const struct rxe_facts *facts),
	TP_ARGS(device, qpn, facts),
	TP_STRUCT__entry(__array(char, device, IB_DEVICE_NAME_MAX)
			 __array(char, cause, 32)
			 __array(u64, values, 4)
			 __field(u64, wr_id)
			 __field(u64, address)
			 __field(u64, length)
			 __field(u32, qpn)
			 __field(u32, key)
			 __field(u32, code)),
	TP_fast_assign(strscpy_pad(__entry->device, device, sizeof(__entry->device));
		       strscpy_pad(__entry->cause, rxe_cause_name(facts->cause),
				   sizeof(__entry->cause));
		       memcpy(__entry->values, facts->values, sizeof(__entry->values));
		       __entry->wr_id = facts->wr_id;
		       __entry->address = facts->address;
		       __entry->length = facts->length;
		       __entry->qpn = qpn;
		       __entry->key = facts->key;
		       __entry->code = facts->cause;),
	TP_printk("%s qpn=%u cause=%s code=0x%x wr_id=%llu address=0x%llx length=%llu key=0x%x values=%llu,%llu,%llu,%llu",
		  __entry->device, __entry->qpn, __entry->cause, __entry->code, __entry->wr_id,
		  __entry->address, __entry->length, __entry->key, __entry->values[0],
		  __entry->values[1], __entry->values[2], __entry->values[3])
);

TRACE_EVENT(rxe_flush,
	TP_PROTO(u32 qpn, u32 psn, u8 placement, u64 va, u64 length, int result),
	TP_ARGS(qpn, psn, placement, va, length, result),
	TP_STRUCT__entry(__field(u64, va)
			 __field(u64, length)
			 __field(u32, qpn)
			 __field(u32, psn)
			 __field(int, result)
			 __field(u8, placement)),
	TP_fast_assign(__entry->va = va;
		       __entry->length = length;
		       __entry->qpn = qpn;
		       __entry->psn = psn & RXE_24_BITS;
		       __entry->result = result;
		       __entry->placement = placement;),
	TP_printk("qpn=%u psn=%u placement=%u va=0x%llx length=%llu result=%d", __entry->qpn,
		  __entry->psn, __entry->placement, __entry->va, __entry->length, __entry->result)
);

#endif

#undef TRACE_INCLUDE_PATH
#define TRACE_INCLUDE_PATH .
#define TRACE_INCLUDE_FILE trace
#include <trace/define_trace.h>

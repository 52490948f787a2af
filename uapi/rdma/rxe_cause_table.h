/* SPDX-License-Identifier: ((GPL-2.0 WITH Linux-syscall-note) OR Linux-OpenIB) */
/*
 * Every cause of a failure. Whoever includes this defines
 *
 *   RXE_CAUSE(code, name, summary, detail, advice)
 *
 * The code is a completion's vendor_err. Codes and names never change their meaning, but texts may
 * be reworded. The detail is the summary with an incident's facts in it: {key}, {peer}, and {0} to
 * {3} for its values, with a format after a colon. If it is empty, the summary says it all.
 */

/* Keys and memory. */
RXE_CAUSE(0x1101, key_unknown,
	  "no region or window has this key",
	  "no region or window of this device has {key}",
	  "pass the key that ibv_reg_mr() gave on this device, with all of its 32 bits")
RXE_CAUSE(0x1102, key_deregistered,
	  "the key's region has been deregistered",
	  "the region of {key} has been deregistered",
	  "keep a region registered until every request that names it has completed, at both ends")
RXE_CAUSE(0x1103, key_invalidated,
	  "the key has been invalidated, or its window is not bound with it",
	  "{key} has been invalidated, or its window is not bound with it",
	  "use the key of the latest bind, after that bind has completed")
RXE_CAUSE(0x1104, key_other_pd,
	  "the key belongs to another PD than the QP",
	  "{key} belongs to PD {0}, but the QP is in PD {1}",
	  "register the memory in the QP's PD; the buffers of an SRQ belong in the SRQ's")
RXE_CAUSE(0x1105, key_other_qp,
	  "the key's window is bound to another QP",
	  "the window of {key} is bound to QP {0}",
	  "a window of type 2 serves only the QP that bound it")
RXE_CAUSE(0x1106, key_lacks_right,
	  "the key lacks an access right",
	  "{key} lacks {0:rights}",
	  "give that access flag to ibv_reg_mr(), or to the window's bind")
RXE_CAUSE(0x1107, key_out_of_range,
	  "the range is not within the key's region",
	  "the range at {address} starts at offset {0:signed} of {key}, which has {1} bytes",
	  "check the address and the length; an address is the owner's virtual one, not an offset")
RXE_CAUSE(0x1108, key_byte_order,
	  "the key's bytes are in the wrong order",
	  "{key} is a valid key with its bytes in the wrong order",
	  "convert a key to network order when you send it, and back when you receive it")
RXE_CAUSE(0x1109, key_is_window,
	  "a window's key was used for a local buffer",
	  "{key} is a window's, and only a peer can use it",
	  "use the region's lkey in a scatter entry")
RXE_CAUSE(0x110a, key_not_invalidatable,
	  "the key cannot be invalidated",
	  "{key} cannot be invalidated",
	  "only windows of type 2 can be; deregister an ordinary region instead")
RXE_CAUSE(0x110b, bind_refused,
	  "the window cannot be bound like this",
	  "",
	  "invalidate a window of type 2 before binding it again, and keep it in the QP's PD")
RXE_CAUSE(0x110c, page_fault_failed,
	  "a page of an on-demand region cannot be paged in",
	  "the page at {address} of an on-demand region cannot be paged in",
	  "check that it is mapped with the rights needed, within its file, and that the disk has room")
RXE_CAUSE(0x110d, medium_failed,
	  "the memory or the disk has failed, or no longer keeps this range",
	  "",
	  "look in dmesg for errors, and see that the file has not been deleted or truncated")

/* A request, at its own end. */
RXE_CAUSE(0x1201, bad_opcode,
	  "this type of QP has no such operation",
	  "",
	  "READ, atomics and FLUSH need RC; WRITE needs RC or UC; post FLUSH with ibv_wr_flush()")
RXE_CAUSE(0x1202, bad_flush,
	  "the FLUSH has no valid placement type or selectivity level",
	  "a FLUSH cannot have placement type {0} and selectivity level {1}",
	  "use IBV_FLUSH_GLOBAL or IBV_FLUSH_PERSISTENT, and post it with ibv_wr_flush()")
RXE_CAUSE(0x1203, bad_scatter_list,
	  "the scatter list is too long for the queue, or a READ or an atomic is marked inline",
	  "",
	  "check num_sge against the QP's capacity, and set IBV_SEND_INLINE only on SEND and WRITE")
RXE_CAUSE(0x1204, bad_length,
	  "the request's length is not possible for its operation",
	  "",
	  "a message has at most 2 GiB, inline data at most max_inline_data, and an atomic 8 bytes")
RXE_CAUSE(0x1205, bad_address_handle,
	  "the address handle has been destroyed, or is in another PD",
	  "",
	  "create the handle in the QP's PD, and keep it until the send has completed")
RXE_CAUSE(0x1206, packet_too_large,
	  "a packet exceeds the link's MTU",
	  "a packet does not fit the link: the path MTU is {0}, and the netdev's MTU {1}",
	  "set path_mtu to at most the port's active_mtu")
RXE_CAUSE(0x1207, datagram_too_long,
	  "the datagram exceeds the port's MTU",
	  "the port's MTU is {0}, and a datagram is a single packet",
	  "send at most active_mtu bytes on a UD QP")
RXE_CAUSE(0x1208, cq_overflow,
	  "the CQ is full",
	  "the CQ is full, with {0} completions",
	  "give a CQ room for all the requests of its QPs, and poll it")
RXE_CAUSE(0x1209, set_to_error,
	  "the QP was moved to the error state on request",
	  "",
	  "ibv_modify_qp() or rdma_disconnect() did that, which is normal when a connection ends")
RXE_CAUSE(0x120a, bad_response,
	  "the peer's response does not answer the request",
	  "the peer answered with opcode {0:hex} and syndrome {1:hex}, which do not fit the request",
	  "see that no second QP is connected to this one; otherwise the peer's device is at fault")
RXE_CAUSE(0x120b, peer_denied_access,
	  "the peer refused the key, its rights or the range",
	  "the peer refused {key}, its rights or the range at {address}",
	  "run 'rxe-lab why' on the peer's machine, which knows which")
RXE_CAUSE(0x120c, peer_found_invalid,
	  "the peer found the request invalid",
	  "",
	  "run 'rxe-lab why' on the peer's machine; usual are qp_access_flags, the MTU and short receives")
RXE_CAUSE(0x120d, peer_failed,
	  "the peer could not carry the request out",
	  "",
	  "run 'rxe-lab why' on the peer's machine; usual are a receive's lkey and a full CQ")
RXE_CAUSE(0x120e, peer_not_ready,
	  "the peer kept answering that it is not ready",
	  "the peer was still not ready after {0} retries",
	  "have the peer post its receives first, or raise rnr_retry, where 7 means for ever")

/* What this end knows when retries run out, or a packet cannot leave. */
RXE_CAUSE(0x1301, no_route,
	  "there is no route to the peer",
	  "there is no route to {peer} through this device's netdev",
	  "check 'ip route get', and that the source GID's address still exists")
RXE_CAUSE(0x1302, link_down,
	  "this device's netdev is down",
	  "",
	  "check 'ip link'")
RXE_CAUSE(0x1303, no_neighbour,
	  "the peer, or the router on the way, does not answer ARP or neighbour discovery",
	  "{peer}, or the router on the way, does not answer ARP or neighbour discovery",
	  "check 'ip neigh', and that the peer's machine is up and has that address")
RXE_CAUSE(0x1304, firewall,
	  "this machine's firewall, or a cgroup's filter, drops the packets",
	  "this machine's firewall, or a cgroup's filter, drops the packets for {peer}",
	  "allow UDP port 4791 in 'nft list ruleset', and the peer in systemd's IPAddressAllow=")
RXE_CAUSE(0x1305, netdev_drops,
	  "this device's netdev, or its queue, drops the packets",
	  "",
	  "check 'tc -s qdisc', 'ip -s link' and egress rules")
RXE_CAUSE(0x1306, large_packets_lost,
	  "small packets reach the peer, but large ones do not",
	  "smaller packets have reached {peer}, but none of {0} bytes",
	  "a link on the way probably has a smaller MTU: try 'ping -M do -s SIZE', and lower path_mtu")
RXE_CAUSE(0x1307, peer_expects_other_psn,
	  "the peer expects another PSN",
	  "the peer expects PSN {0:hex}, but this QP began with {1:hex}",
	  "this QP's sq_psn must be the peer's rq_psn")
RXE_CAUSE(0x1308, sequence_naks,
	  "the peer answers, but one packet is lost again and again",
	  "{peer} answers, but the packet with PSN {0:hex} is lost again and again",
	  "look for loss on the way, and run 'rxe-lab why' on the peer's machine")
RXE_CAUSE(0x1309, silence,
	  "the packets left this machine, and no answer came",
	  "the packets left for QP {0} at {peer}, and no answer came",
	  "run 'rxe-lab why' on the peer's machine; if that has nothing, look for a firewall there")

/* A request, at its responder. */
RXE_CAUSE(0x1401, qp_lacks_right,
	  "the QP does not allow this operation",
	  "the QP's qp_access_flags lack {0:rights}",
	  "set that flag when you move the responder's QP to INIT")
RXE_CAUSE(0x1402, no_responder_resources,
	  "the QP's max_dest_rd_atomic is 0",
	  "",
	  "READ, atomics and FLUSH need max_dest_rd_atomic, or rdma_cm's responder_resources, above 0")
RXE_CAUSE(0x1403, mtu_mismatch,
	  "the two QPs have different path MTUs",
	  "a packet carries {0} bytes, which does not fit this QP's path MTU of {1}",
	  "give both QPs the same path_mtu")
RXE_CAUSE(0x1404, invalid_request,
	  "the packet's opcode, length or flags make no sense here",
	  "a packet with opcode {0:hex} and {1} bytes makes no sense here",
	  "see that no second QP is connected to this one; otherwise the peer's device is at fault")
RXE_CAUSE(0x1405, misaligned,
	  "an atomic's address is not a multiple of 8",
	  "the word at {address} is not aligned to 8 bytes",
	  "align the word, both in the region's addresses and in memory")
RXE_CAUSE(0x1406, no_receive,
	  "no receive is posted",
	  "",
	  "post receives before the peer can send, and a new one for each that completes")
RXE_CAUSE(0x1407, receive_too_small,
	  "the message is longer than the receive",
	  "the message needs at least {0} bytes, and the receive has {1}",
	  "post larger receives; on a UD QP, leave 40 more bytes for the GRH")
RXE_CAUSE(0x1408, responder_busy,
	  "the request is still waiting for a page or a disk",
	  "",
	  "this is harmless if the requester's rnr_retry is 7")
RXE_CAUSE(0x1409, sequence_gap,
	  "a packet before this one was lost",
	  "a packet was lost: PSN {0:hex} came, and {1:hex} was expected",
	  "RC sends it again, and UC loses the message; if it is frequent, look for loss on the way")
RXE_CAUSE(0x140a, wrong_first_psn,
	  "the first packet to arrive does not have the QP's rq_psn",
	  "the first packet to arrive has PSN {0:hex}, but the QP's rq_psn is {1:hex}",
	  "the peer's sq_psn must be this QP's rq_psn; if it is, the very first packet was lost")
RXE_CAUSE(0x140b, stale_duplicate,
	  "a repeated request is too old to be answered",
	  "the repeated request with PSN {0:hex} is too old to be answered",
	  "the peer's max_rd_atomic must not exceed this QP's max_dest_rd_atomic")

/* Packets that no QP takes. */
RXE_CAUSE(0x1501, no_such_qp,
	  "there is no such QP",
	  "this device has no QP {0}",
	  "check the peer's dest_qp_num, all 24 bits of it, and that the QP has not been destroyed")
RXE_CAUSE(0x1502, qp_on_other_device,
	  "the QP is on another device than the packet's GID",
	  "QP {0} is on another device, but the packet was sent to this one's GID {2:gid}",
	  "the peer's dgid must be a GID of the device that has the QP")
RXE_CAUSE(0x1503, no_device_at_address,
	  "the packet's destination is no GID of a device on the netdev where it arrived",
	  "{2:gid} is no GID of a device on the netdev where the packet arrived",
	  "add a link on that netdev, or correct the peer's dgid or the routes")
RXE_CAUSE(0x1504, wrong_source_gid,
	  "the packet comes from another GID than the QP is connected to",
	  "the QP is connected to {0:gid}, not to {peer}",
	  "this QP's dgid must be the GID at the peer's sgid_index")
RXE_CAUSE(0x1505, wrong_destination_gid,
	  "the packet is for another GID than the QP's own",
	  "the packet is for {2:gid}, but the QP's sgid_index chooses {0:gid}",
	  "the peer's dgid must be the GID at this QP's sgid_index")
RXE_CAUSE(0x1506, qp_not_ready,
	  "the QP is not ready for this packet",
	  "the QP is still in {0:state}",
	  "move both QPs to RTR before either sends")
RXE_CAUSE(0x1507, qp_in_error,
	  "the QP has failed already",
	  "the QP has failed already ({0:cause})",
	  "see the earlier incident of this QP")
RXE_CAUSE(0x1508, wrong_qp_type,
	  "the packet comes from another type of QP",
	  "the packet comes from {0:service}, and this is {1:service}",
	  "both QPs must be of the same type")
RXE_CAUSE(0x1509, wrong_qkey,
	  "the datagram has the wrong Q_Key",
	  "the datagram has Q_Key {0:hex}, and the QP {1:hex}",
	  "remote_qkey must be the receiver's qkey; with its top bit set, the sender's own is sent")
RXE_CAUSE(0x150a, bad_icrc,
	  "the packet's ICRC is wrong",
	  "",
	  "something changed the packet on the way: NAT, or a NIC that renumbers IPv4 IDs")
RXE_CAUSE(0x150b, bad_pkey,
	  "the packet is from another partition",
	  "the packet has P_Key {0:hex}, and this port only 0xffff",
	  "use the default partition, at pkey_index 0")
RXE_CAUSE(0x150c, malformed_packet,
	  "the packet is no valid RoCEv2",
	  "",
	  "find what else sends to UDP port 4791; IP options and extension headers are not allowed")
RXE_CAUSE(0x150d, backlog_full,
	  "too many packets are waiting",
	  "",
	  "RC sends them again; look for a stalled disk under an on-demand region")
RXE_CAUSE(0x150e, ingress_filter,
	  "the ingress filter of the QP's cgroup drops the packet",
	  "",
	  "allow the peer in systemd's IPAddressAllow=")

/* Verbs. */
RXE_CAUSE(0x1601, unsupported,
	  "this device does not support that type, flag or attribute",
	  "this device does not support the type, flags or attributes {0:hex}",
	  "ibv_query_device_ex() tells what it has")
RXE_CAUSE(0x1602, beyond_limit,
	  "a size or a count is outside the device's limits",
	  "{1} is outside the limit of {2} ({0:limit})",
	  "ask for no more than ibv_query_device() allows, and for queues of at least one entry")
RXE_CAUSE(0x1603, bad_transition,
	  "a QP cannot go from its state to that one",
	  "a QP cannot go from {0:state} to {1:state}, or cur_qp_state is wrong",
	  "go through RESET, INIT, RTR and RTS in order; after an error, start again from RESET")
RXE_CAUSE(0x1604, attribute_missing,
	  "attr_mask lacks an attribute that this step needs",
	  "the step from {0:state} to {1:state} also needs {2:attributes}",
	  "ibv_modify_qp(3) lists what each step needs, for each type of QP")
RXE_CAUSE(0x1605, attribute_unexpected,
	  "attr_mask has an attribute that this step does not take",
	  "the step from {0:state} to {1:state} does not take {2:attributes}",
	  "ibv_modify_qp(3) lists what each step needs, for each type of QP")
RXE_CAUSE(0x1606, bad_attribute,
	  "an attribute has a value that means nothing",
	  "{0:attributes} cannot be {1}",
	  "path_mtu is an enum ibv_mtu and no count of bytes; timers are codes up to 31; pkey_index is 0")
RXE_CAUSE(0x1607, gid_mismatch,
	  "the source GID cannot reach that destination",
	  "the GID at sgid_index {0} cannot reach {peer}",
	  "choose a source GID of the destination's IP version, in the device's network namespace")
RXE_CAUSE(0x1608, not_ready_to_send,
	  "the QP's state allows no posting yet",
	  "the QP is in {0:state}, which allows no such posting",
	  "move the QP to RTS before the first send")
RXE_CAUSE(0x1609, in_use,
	  "the object is still in use",
	  "",
	  "first detach a QP's groups, unbind a region's windows, empty a queue or let it drain")
RXE_CAUSE(0x160a, not_persistent,
	  "the memory cannot take a persistent FLUSH",
	  "page {1} of the region is {0:refusal}",
	  "ask rflush-doctor about the file or the device")
RXE_CAUSE(0x160b, memlock,
	  "the memory cannot be pinned",
	  "the memory cannot be pinned, and the process may lock {0:size}",
	  "raise 'ulimit -l', or register with IBV_ACCESS_ON_DEMAND")
RXE_CAUSE(0x160c, bad_buffer,
	  "the memory is not mapped with the rights asked for",
	  "the memory at {address} is not all mapped with the rights asked for",
	  "check the address and the length; read-only memory allows no write access")
RXE_CAUSE(0x160d, needs_on_demand,
	  "the pages of this file cannot be pinned",
	  "",
	  "register the mapping with IBV_ACCESS_ON_DEMAND")
RXE_CAUSE(0x160e, verb_failed,
	  "the kernel lacks memory for it, or an argument is wrong",
	  "",
	  "for ENOMEM, check the memory cgroup's limit and the queues' sizes")

/* Failures that rxe-lab or rflush-powercut has ordered. */
RXE_CAUSE(0x1701, injected,
	  "rxe-lab injected this fault",
	  "rxe-lab injected this fault",
	  "")
RXE_CAUSE(0x1702, power_cut,
	  "rflush-powercut has silenced this connection",
	  "",
	  "connect again")

/* Mistakes that only strict mode reports. It also reports cq_overflow. */
RXE_CAUSE(0x1801, send_buffer_changed,
	  "the buffer was changed before the request's completion",
	  "",
	  "leave it alone until this request or a later one has completed, or send it inline")
RXE_CAUSE(0x1802, missing_fence,
	  "it sends memory that an unfinished READ or atomic is to fill, and has no fence",
	  "it sends memory that the unfinished request with wr_id {0} is to fill, and has no fence",
	  "set IBV_SEND_FENCE, or wait for the earlier request's completion")
RXE_CAUSE(0x1803, never_signalled,
	  "the send queue is full of unsignalled requests, and only a completion frees their slots",
	  "all {0} slots of the send queue hold unsignalled requests, and only a completion frees them",
	  "set IBV_SEND_SIGNALED at least once in max_send_wr requests, and poll the CQ")
RXE_CAUSE(0x1804, stale_mapping,
	  "the region's pages were unmapped or replaced after its registration",
	  "the page at {0:hex} was unmapped or replaced after its registration, and the device has the old one",
	  "deregister before munmap(), free() or realloc(), and register the new memory")
RXE_CAUSE(0x1805, path_mtu_exceeds_link,
	  "the path MTU exceeds the port's",
	  "the path MTU is {0}, but the port's active_mtu is {1}",
	  "take path_mtu from ibv_query_port()")
#undef RXE_CAUSE

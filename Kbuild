# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB

rxe := drivers/infiniband/sw/rxe

rxe-y := trace.o \
	wire/icrc.o wire/opcode.o wire/packet.o wire/wqe.o \
	mem/access.o mem/key.o mem/medium.o mem/nvdimm.o mem/persist.o mem/region.o \
	net/buffer.o net/burst.o net/link.o net/path.o net/sender.o \
	transport/complete.o transport/cq.o transport/datagram.o transport/doorbell.o \
	transport/engine.o transport/execute.o transport/flush.o transport/flush_form.o \
	transport/job.o transport/port.o transport/qp.o \
	transport/read.o transport/recv.o transport/request.o transport/respond.o transport/work.o \
	verbs/ah.o verbs/counters.o verbs/cq.o verbs/device.o verbs/module.o verbs/mr.o \
	verbs/post.o verbs/qp.o verbs/qp_state.o verbs/ring.o verbs/srq.o
rxe-$(CONFIG_INFINIBAND_ON_DEMAND_PAGING) += mem/odp.o

obj-m := rdma_rxe.o
rdma_rxe-y := $(addprefix $(rxe)/,$(rxe-y))
ccflags-y := -I$(src)/$(rxe) -I$(src)/include -I$(src)/uapi -I$(obj)

# Each section of probes.c that compiles defines its RXE_HAVE_ macro. The file is
# first compiled bare, so that a broken toolchain is an error and not a "no".
probe = $(CC) $(filter-out -Wp%,$(c_flags)) -fsyntax-only $<
quiet_cmd_probes = PROBE   $@
      cmd_probes = $(probe) && { \
	echo '/* $(KERNELRELEASE) */'; \
	for name in $$(sed -n 's/^.ifdef PROBE_//p' $<); do \
		! $(probe) -DPROBE_$$name 2>/dev/null || echo "$(pound)define RXE_HAVE_$$name 1"; \
	done; } > $@

targets += rxe_probes.h
$(obj)/rxe_probes.h: $(src)/include/compat/probes.c FORCE
	$(call if_changed,probes)
$(addprefix $(obj)/,$(rdma_rxe-y)): $(obj)/rxe_probes.h

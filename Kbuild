# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB

rxe := drivers/infiniband/sw/rxe

# fast_path.c includes the files that are not named here.
rxe-y := module.o trace.o fast_path.o \
	$(addprefix verbs/,ah.o counters.o cq.o device.o mr.o qp.o refuse.o ring.o srq.o) \
	$(addprefix qp/,configure.o explain.o) \
	$(addprefix requester/,flush_form.o window.o) \
	$(addprefix responder/,datagram.o read.o report.o) \
	$(addprefix queue/,connection.o port.o recv.o) \
	$(addprefix net/,explain.o hop.o offload.o pace.o path.o) \
	$(addprefix mem/,badblocks.o explain.o key.o nvdimm.o region.o) \
	engine/job.o cause/record.o
rxe-$(CONFIG_INFINIBAND_ON_DEMAND_PAGING) += \
	$(addprefix mem/,cache.o disk.o file.o hook.o odp.o stack.o sync.o use.o)

# RXE_LAB=n leaves out all that rflush-powercut and rxe-lab's faults and checks need.
RXE_LAB ?= y
ifeq ($(filter y n,$(RXE_LAB)),)
$(error RXE_LAB must be y or n, not '$(RXE_LAB)')
endif
lab-y := $(addsuffix /lab.o,verbs qp requester responder queue net mem) \
	requester/strict.o responder/strict.o \
	$(addprefix lab/,area.o control.o log.o outage.o owner.o powercut.o rules.o session.o \
		sources.o stopwatch.o subject.o watch.o)
lab-$(CONFIG_MMU_NOTIFIER) += lab/mapping.o
rxe-$(RXE_LAB) += $(lab-y)

obj-m := rdma_rxe.o
rdma_rxe-y := $(addprefix $(rxe)/,$(rxe-y))
ccflags-y := -I$(src)/$(rxe) -I$(src)/include -I$(src)/uapi -I$(obj) \
	-DRXE_LAB=$(if $(filter y,$(RXE_LAB)),1,0)
# By default GCC would inline hardly any of its calls. Other compilers go without these.
CFLAGS_$(rxe)/fast_path.o := $(call cc-option,--param max-inline-insns-auto=300 \
	--param inline-unit-growth=300 --param large-function-growth=400 \
	--param large-stack-frame=1000)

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

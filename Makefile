# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# `make help` prints the lines that start with two hashes.

KDIR ?= /lib/modules/$(shell uname -r)/build
SUDO = $(if $(filter 0,$(shell id -u)),,sudo)
HARNESS = PYTHONPATH=scripts exec /usr/bin/python3 -m harness

# These reach the harness through the environment, exactly as they were typed.
$(foreach name,CMD ARGS TEST FILES TARGET,\
	$(eval override $(name) := $$(value $(name)))$(eval export $(name)))

## On this machine, for its own kernel (or KDIR=):
##   make                 build rdma_rxe.ko
modules:
	$(MAKE) -C "$(KDIR)" M="$(CURDIR)" modules

##   make load            load it in place of the running rdma_rxe [MODULE_ARGS=]
load: modules
	$(SUDO) scripts/load.sh $(MODULE_ARGS)

##   make check DEV=rxe0  run the selftests on that device [TEST=name]
check:
	$(if $(DEV),,$(error say which device of `rdma link` to test: make check DEV=rxe0))
	$(MAKE) -C tools/testing/selftests/rxe run_tests RXE_DEV="$(DEV)"

##
## In a cached Debian root and in guests, with KERNEL=6.12, 7.3 or 6.1:
##   make test            lint and all quick tests [TEST=name] [KERNEL=]
##   make test-all        every test, on every kernel and with the switches off
##   make test-debug      the tests under KASAN, lockdep and kmemleak [TEST=name]
##   make fuzz            the packet and work-request fuzzers [DURATION=60]
##   make build           build into build/ [TARGET=module, or a CMake target]
##   make run CMD='...'   run a command in a guest [DRIVER=stock] [NVDIMM=1G]
##   make shell           a shell in such a guest
##   make lint            every linter [FILES='...']
##   make format          lay out the C++ [FILES='...']
##   make demo            copy a file durably from one guest to another
##   make bench           our driver's cost beside stock's [ARGS=--help]
##   make profile         where the instructions go [ARGS=--help]
##   make soak            a long run of mixed traffic with loss [ARGS=--help]
IN_HARNESS = test test-all test-debug fuzz \
	build run shell lint format demo bench profile soak
$(IN_HARNESS): /usr/bin/python3
	@$(HARNESS) $@

/usr/bin/python3:
	$(SUDO) sh -ec \
		'apt-get update; apt-get install -y --no-install-recommends python3'

help:
	@sed -n 's/^## \{0,1\}//p' Makefile

.PHONY: modules load check help $(IN_HARNESS)

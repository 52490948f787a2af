# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# `make help` prints the lines that start with two hashes.

KDIR ?= /lib/modules/$(shell uname -r)/build
PREFIX ?= /usr/local
RELEASE = $(shell cut -d'"' -f2 "$(KDIR)/include/generated/utsrelease.h" 2>/dev/null)
INSTALLER = RELEASE="$(RELEASE)" scripts/install.sh
SUDO = $(if $(filter 0,$(shell id -u)),,sudo)
HARNESS = PYTHONPATH=scripts exec /usr/bin/python3 -m harness

# These reach the harness through the environment, exactly as they were typed.
$(foreach name,CMD ARGS TEST FILES TARGET DESTDIR PREFIX,\
	$(eval override $(name) := $$(value $(name)))$(eval export $(name)))

## On this machine, for its own kernel (or KDIR=):
##   make                 build rdma_rxe.ko [RXE_LAB=n, without the test instruments]
modules: headers
	$(MAKE) -C "$(KDIR)" M="$(CURDIR)" modules

##   make series          on 6.1, build ib_uverbs.ko and ib_cm.ko with FLUSH [SOURCE=]
series: headers
	scripts/series.sh "$(KDIR)" "build/series/$(RELEASE)"

##   make rdma-core       on Debian 12, build packages of an rdma-core that can post FLUSH
rdma-core:
	scripts/rdma-core.sh build/rdma-core

headers:
	@test -e "$(KDIR)/Makefile" || { echo "no kernel headers in $(KDIR): install" \
		"linux-headers-$$(uname -r), or try it in a guest with 'make demo'" >&2; exit 1; }

##   make tools           build the library and the programs into build/release
tools:
	cmake -S tools -B build/release -DCMAKE_BUILD_TYPE=Release -DBUILD_TESTING=OFF \
		-DCMAKE_INSTALL_PREFIX="$$PREFIX"
	cmake --build build/release --parallel "$${JOBS:-$$(nproc)}"

##   make install         install-module, -tools and -vm [DESTDIR=] [PREFIX=/usr/local]
install: install-module install-tools install-vm
install-module: modules
	$(INSTALLER) module
install-tools: tools
	$(INSTALLER) tools
install-vm:
	$(INSTALLER) vm

##   make uninstall       remove what they installed [DESTDIR=] [PREFIX=]
uninstall:
	$(INSTALLER) uninstall

##   make install-dkms    put the sources for DKMS into /usr/src [DESTDIR=]
install-dkms:
	$(INSTALLER) dkms_sources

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
##   make test-all        the slow tests too, on every kernel and with the switches off
##   make test-debug      the tests under KASAN, lockdep and kmemleak [TEST=name]
##   make test-install    install, use and remove it in clean guests
##   make deb             Debian packages, into build/deb
##   make fuzz            the packet, work-request and handshake fuzzers [DURATION=60]
##   make build           build into build/ [TARGET=module, or a CMake target]
##   make run CMD='...'   run a command in a guest [DRIVER=stock] [NVDIMM=1G]
##   make shell           a shell in such a guest
##   make lint            every linter [FILES='...']
##   make format          lay out the C++ [FILES='...']
##   make demo            a mistake caught, a failure explained, a power cut, a missing FLUSH
##   make bench           our driver's cost beside stock's [ARGS=--help]
##   make profile         where the instructions go [ARGS=--help]
##   make soak            lossy traffic, power cuts, failovers, simulated histories [ARGS=--help]
IN_HARNESS = test test-all test-debug test-install deb fuzz \
	build run shell lint format demo bench profile soak
$(IN_HARNESS): /usr/bin/python3
	@$(HARNESS) $@

/usr/bin/python3:
	$(SUDO) sh -ec \
		'apt-get update; apt-get install -y --no-install-recommends python3'

help:
	@sed -n 's/^## \{0,1\}//p' Makefile

.PHONY: modules series rdma-core headers tools install install-module install-tools \
	install-vm uninstall install-dkms load check help $(IN_HARNESS)

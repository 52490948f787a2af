# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# kselftest's targets, without a kernel tree:
#   make run_tests RXE_DEV=rxe0 [TEST=Flush]
#   make install INSTALL_PATH=DIR, then RXE_DEV=rxe0 DIR/run.py
TOP := ../../../..
OUTPUT ?= $(TOP)/build/selftests
JOBS ?= $(shell nproc)

.PHONY: all run_tests install emit_tests clean

all:
	cmake -S $(TOP)/tools -B "$(OUTPUT)"
	cmake --build "$(OUTPUT)" --target rxe_selftests --parallel $(JOBS)

run_tests: INSTALL_PATH = $(OUTPUT)/installed
run_tests: install
	"$(INSTALL_PATH)/run.py" $${TEST:+"$$TEST"}

install: all
	$(if $(INSTALL_PATH),,$(error set INSTALL_PATH to the directory to install into))
	cmake --install "$(OUTPUT)" --component selftests --prefix "$(INSTALL_PATH)"

emit_tests:
	@echo rxe:run.py

clean:
	[ ! -e "$(OUTPUT)/CMakeCache.txt" ] || cmake --build "$(OUTPUT)" --target clean

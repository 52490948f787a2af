# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""`make lint` accepts what the library's layers allow, and catches each broken rule."""

import pytest

from harness.library_layers import file_faults


@pytest.mark.parametrize(("file", "line"), [
    ("server/a.cpp", '#include "../memory/backing.hpp"'),
    ("log/a.cpp", '#include "core/writer.hpp"'),
    ("log/a.cpp", "#include <thread>"),
    ("cluster/a.cpp", '#include "../log/core/writer.hpp"'),
    ("log/core/a.cpp", '#include "writer.hpp"'),
    ("log/core/a.cpp", '#include "../../common/bytes.hpp"'),
    ("log/core/a.cpp", "#include <rflush/coordinator.hpp>"),
    ("log/core/a.cpp", "#include <chrono>"),
    ("log/core/a.cpp", "step(event, now); // never Clock::now()")])
def test_what_a_layer_may_use_passes(file: str, line: str) -> None:
    assert not list(file_faults(file, line))


@pytest.mark.parametrize(("file", "line"), [
    ("common/a.cpp", '#include "../memory/backing.hpp"'),
    ("common/a.cpp", "#include <rflush/log.hpp>"),
    ("memory/a.cpp", "#include <rflush/server/writers.hpp>"),
    ("client/a.cpp", '#include "../server/offer.hpp"'),
    ("client/a.cpp", '#include "../memory/backing.hpp"'),
    ("server/a.cpp", "#include <rflush/connection.hpp>"),
    ("log/a.cpp", '#include "../cluster/lease.hpp"'),
    ("cluster/a.cpp", '#include "../server/offer.hpp"'),
    ("log/core/a.cpp", '#include "../store.hpp"'),
    ("log/core/a.cpp", '#include "../../common/system.hpp"'),
    ("log/core/a.cpp", "#include <mutex>"),
    ("log/core/a.cpp", "#include <sys/socket.h>"),
    ("log/core/a.cpp", "#include <fstream>"),
    ("log/core/a.cpp", "#include <random>"),
    ("log/core/a.cpp", "const auto start = std::chrono::steady_clock::now();"),
    ("extras/a.cpp", "")])
def test_a_broken_rule_is_named_with_its_file(file: str, line: str) -> None:
    [fault] = file_faults(file, line)
    assert fault.startswith(file)

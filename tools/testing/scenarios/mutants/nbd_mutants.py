# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The tests of the nbdkit plugin must catch plugins that are built to lie."""

import re
import shutil

import pytest
from harness import build, root
from harness.guest import Guest, Pmem
from harness.host import CHECKOUT, echo, output

NEVER_RESENDS = ("disk.cpp", "const Pipeline::Policy policy",
                 "history_ = {}; const Pipeline::Policy policy")
# The file, the edit, the test that must fail, and what it must say.
MUTANTS = {
    "no-flush": ("plugin.cpp", "disk->flush();", "", "Sqlite", "the cut damaged"),
    "no-fua": ("plugin.cpp", "(flags & NBDKIT_FLAG_FUA) != 0", "false", "*fua_its_own", "!= 0"),
    "serial": ("plugin.cpp", "MODEL_PARALLEL", "MODEL_SERIALIZE_REQUESTS", "*others_answers",
               "in vain"),
    "never-resends": (*NEVER_RESENDS, "*sent_again_in_order", "!= b'flat RISK'"),
    "never-resends-to-postgres": (*NEVER_RESENDS, "Postgres",
                                  "(rows are lost|ended with|ended while|ERROR|PANIC)"),
    "forgets-a-failed-flush": ("disk.cpp", "!pipeline_ && is_clean_", "!pipeline_",
                               "*never_forgotten", "not raised"),
    "keeps-too-much": ("pipeline.cpp", "> policy_.most_unflushed", "> UINT32_MAX", "*have_a_limit",
                       "not found in range"),
    "takes-any-region": ("disk.cpp", "!history_.matches(connection)", "false", "*a_blank_region*",
                         "not raised"),
    "skips-what-it-resends": ("fingerprint.cpp", "found[start + i] == bytes[i]", "true",
                              "*an_old_copy*", "not raised"),
    "ends-well": ("disk.cpp", "_exit(Disk::ended_status)", "_exit(0)", "*another_size*", "0 != 6"),
    "ignores-the-medium": ("disk.cpp", "connection.prefers_region_flush()", "false",
                           "*share_a_flush*", "not found in"),
    "never-settles": ("admission.cpp", "flush_whole_region(options, hold);", "",
                      "*leaves_is_flushed", "!= 0"),
    "forgets-its-hold": ("admission.cpp", "connection.resume = hold;", "", "*a_forced_put*",
                         "in vain"),
    "flushes-all": ("range_set.hpp", "16 << 10", "1 << 30", "*costs_what*", "!= 3"),
}


def mutant(name, tree):
    file, old, new, *_ = MUTANTS[name]
    shutil.copytree(CHECKOUT / "tools/nbdkit", tree)
    text = (tree / file).read_text()
    assert text.count(old) == 1
    (tree / file).write_text(text.replace(old, new))
    (tree / "all.cxx").write_text("".join(f'#include "{one.name}"\n' for one in tree.glob("*.cpp")))
    library = build.TOOLS / "rflush"
    output(root.inside([
        "g++", "-std=c++20", "-shared", "-fPIC", "-Iinclude", '-DRFLUSH_VERSION="0"',
        tree / "all.cxx", f"-L{library}", f"-Wl,-rpath,{library}", "-lrflush", "-lfmt",
        "-o", tree / build.NBDKIT_PLUGIN.name]))
    return tree / build.NBDKIT_PLUGIN.name


@pytest.mark.slow
def test_each_mutant_is_caught(tmp_path):
    plugins = {name: mutant(name, tmp_path / name) for name in MUTANTS}
    missed = []
    with Guest(pmem=[Pmem(tmp_path / "nvdimm")], disks=[tmp_path / "disk"]) as guest:
        for name, (*_, test, complaint) in MUTANTS.items():
            guest.run(["ln", "-sf", plugins[name], root.NBDKIT_PLUGINS])
            report = guest.run(["env", f"RXE_SLOW={int(test == 'Postgres')}",
                                "tools/testing/selftests/rxe/run.py", f"nbdkit/{test}"],
                               timeout=900, check=False).output
            verdict = re.search(rf"(?m)^[ #]*(AssertionError:|\S+Timeout:| :) .*{complaint}.*",
                                report)
            echo(f"{name}: {verdict[0]}\n" if verdict else f"{name} was not caught:\n{report}")
            missed += [] if verdict else [name]
    assert not missed

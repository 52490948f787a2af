# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The tests of rxe-lab must catch a driver whose causes, faults and checks are broken."""

from functools import partial

import pytest
from harness import build, kernels
from harness.guest import Guest

DRIVER = "drivers/infiniband/sw/rxe"
# The file, the edit, and the test that must fail. No edit touches another's test.
MUTANTS = {
    "cause/record.c": ("!entry->process && !incident->process[0]", "!incident->process[0]",
                       "Record.test_another_user_sees_no_incident*"),
    "mem/key.c": ("== retired_key(acc->user, value)", "== 1", "KeyCauses.test_key_deregistered"),
    "qp/qp.c": ("rxe_qp_send_late(qp);", "cpu_relax();", "Strict.test_a_late_request_leaves*"),
    "requester/strict.c": ("posting->partial != posting->sum", "false",
                           "FindingCauses.test_send_buffer_changed"),
    "responder/lab.c": ("if (orders->rnr_naks)", "if (false)", "Waits.test_rnr_naks_use_up*"),
    "responder/respond.c": ("rxe_responder_settle(resp);", "cpu_relax();",
                            "Strict.test_a_late_message_is_never_lost*"),
}


def replaced(old, new, text):
    assert old in text
    return text.replace(old, new)


@pytest.mark.slow
def test_a_broken_lab_is_caught():
    module = build.variant(kernels.chosen(), "broken-lab", {
        f"{DRIVER}/{file}": partial(replaced, old, new) for file, (old, new, _) in MUTANTS.items()})
    tests = [f"lab/{test}" for _, _, test in MUTANTS.values()]
    with Guest("lab", driver=module) as guest:
        report = guest.run(["tools/testing/selftests/rxe/run.py", *tests], timeout=900,
                           check=False).output
    assert f"pass:0 fail:{len(tests)} skip:0" in report, report

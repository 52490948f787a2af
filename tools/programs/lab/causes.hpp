// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <rdma/rxe_cause.h>

#include <span>
#include <string>
#include <string_view>

namespace rflush::lab {

struct Cause {
    unsigned int code;
    std::string_view name, summary, detail, advice;
};

std::span<const Cause> causes();
/// For a code that is not in the table, a cause that says so.
const Cause& cause_of(unsigned int code);
/// By its name, or its code as any program prints a vendor_err. Throws if there is none.
const Cause& find_cause(const std::string& text);

/// The cause's detail, with these facts in it.
std::string explain(const rxe_facts& facts);
/// The GID that starts at `bytes`, as an IP address.
std::string gid_text(const void* bytes);

} // namespace rflush::lab

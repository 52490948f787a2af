// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "dial.hpp"

/// Turns a server's answers into errors. Each error's text is the bare reason, for the caller to
/// add context to.
namespace rflush::detail {

/// Why the connection request has failed, or nothing if the connection is usable.
std::optional<Error> refusal_in(const Dialed& dialed, const ConnectOptions& options);

/// What the answer to an inquiry says about the end of a connection, if anything.
std::optional<Error> cause_in(const Dialed& dialed);

/// Ranks the failures at a server's several addresses. The highest is the most informative.
int weight_of(const Error& failure) noexcept;

} // namespace rflush::detail

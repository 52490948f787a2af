// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "dial.hpp"

/// A server's answers, in words for the client's user. Each error's text is only the reason.
namespace rflush::detail {

/// Why the answer to a connection request is of no use; nothing if it is.
std::optional<Error> refusal_in(const Dialed& dialed, const ConnectOptions& options);

/// What the answer to an inquiry says about the end of a connection, if anything.
std::optional<Error> cause_in(const Dialed& dialed);

/// Of the failures at several addresses of one server, the one with most weight says most.
int weight_of(const Error& failure) noexcept;

} // namespace rflush::detail

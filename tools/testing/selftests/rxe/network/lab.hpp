// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <fixtures/pair.hpp>

namespace selftest {

/// Runs shell commands, which must all succeed, and returns what they printed.
std::string sh(const std::string& commands);

/// A network that lasts for one test. The namespaces `lab0` and `lab1` each have the netdev `wire`,
/// joined as a veth pair, with the address 198.51.100.1 or .2 and 2001:db8:5::1 or ::2.
class Lab {
public:
    Lab();
    Lab(const Lab&) = delete;
    Lab& operator=(const Lab&) = delete;
    ~Lab();

    /// Adds the RDMA device `name` on a netdev of that namespace.
    static void add_link(const std::string& space, const std::string& name,
                         const std::string& netdev);
    /// Adds the devices `lab0` and `lab1`, each on the wire of its namespace.
    static Pair add_pair(Ip version = Ip::v4);
    /// The addresses PREFIX1 of `lab0` and PREFIX2 of `lab1`, as soon as one reaches the other.
    static Pair pair_at(const std::string& prefix);
    static bool has_device(const std::string& name);
    static bool port_is_open(const std::string& space);
};

/// A WRITE, a FLUSH and a READ carry a new pattern there and back.
testing::AssertionResult carries_data(const Pair& pair, const Endpoint& requester);
/// The same on a new connection, and a datagram.
testing::AssertionResult carries_data(const Pair& pair);

} // namespace selftest

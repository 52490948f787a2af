// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include <iostream>
#include <rflush/rflush.hpp>

int main(int argc, char** argv) {
    rflush::Connection server(rflush::parse_endpoint(argc > 1 ? argv[1] : ""));
    server.durable_write(0, rflush::as_bytes("hello, persistent world"));
    std::cout << "durable, by the " << to_string(server.require(rflush::Placement::persistent))
              << " method\n";
}

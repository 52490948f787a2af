// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Offers a file or a DAX device, and echoes messages, from an event loop of its own.
#include <rflush/rflush.hpp>

#include <poll.h>

#include <iostream>

int main(int argc, char** argv) try {
    if (argc < 3) {
        std::cerr << "usage: example_echo_server ADDRESS[:PORT] PATH [ALLOWED-PREFIX]...\n";
        return 2;
    }
    rflush::Memory memory = rflush::Memory::map(argv[2], 2 << 20);
    rflush::Server server(memory, rflush::parse_endpoint(argv[1]),
                          {.require_persistent = true,
                           .allow = {argv + 3, argv + argc},
                           .on_message = [&server](rflush::ClientId client, rflush::Bytes message) {
                               server.send(client, message);
                           }});
    std::cout << "listening on port " << server.port() << '\n' << std::flush;
    for (pollfd work{.fd = server.fd(), .events = POLLIN, .revents = 0};;) {
        poll(&work, 1, -1);
        server.poll();
    }
} catch (const rflush::Error& problem) {
    std::cerr << problem.what() << '\n';
    return 1;
}

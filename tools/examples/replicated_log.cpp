// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Replays a write-ahead log, then appends each line of input, outliving all replicas but one.
#include <rflush/rflush.hpp>

#include <iostream>

static rflush::Sequence sync_with_survivors(rflush::Log& log) {
    for (;;) {
        try {
            return log.sync();
        } catch (const rflush::ReplicaError& problem) {
            // A real system records the new set first, wherever it records who the writer is.
            std::cerr << problem.what() << '\n';
            log.drop(problem.replica());
        }
    }
}

int main(int argc, char** argv) try {
    std::vector<rflush::Endpoint> replicas;
    for (const char* address : std::span(argv + 1, argv + argc)) {
        replicas.push_back(rflush::parse_endpoint(address));
    }
    rflush::Log log(replicas);
    log.read(log.first(), [](const rflush::Record& record) {
        std::cout << "replayed " << record.sequence << ": " << rflush::as_text(record.data) << '\n';
        return true;
    });
    for (std::string line; std::getline(std::cin, line);) {
        log.stage(rflush::as_bytes(line));
        const rflush::Sequence number = sync_with_survivors(log);
        std::cout << "durable " << number << '\n';
    }
} catch (const rflush::Error& problem) {
    std::cerr << problem.what() << '\n';
    return 1;
}

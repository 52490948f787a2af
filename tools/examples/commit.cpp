// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Replaces a value so that a power cut leaves the old one or the new, never a mixture.
// The word at offset 0 counts versions, and each version goes to the slot not in use.
#include <rflush/rflush.hpp>

#include <endian.h>

#include <array>
#include <iostream>

using Slot = std::array<char, 256>;

static std::uint64_t offset_of(std::uint64_t version) {
    return (1 + version % 2) * sizeof(Slot);
}

int main(int argc, char** argv) try {
    if (argc != 3 || std::string_view(argv[2]).size() >= sizeof(Slot)) {
        std::cerr << "usage: example_commit SERVER SHORT-TEXT\n";
        return 2;
    }
    rflush::Connection server(rflush::parse_endpoint(argv[1]));

    std::uint64_t version = 0;
    server.read(0, std::as_writable_bytes(std::span(&version, 1)));
    version = le64toh(version);
    Slot old{};
    server.read(offset_of(version), std::as_writable_bytes(std::span(old)).first(old.size() - 1));

    Slot fresh{};
    std::string_view(argv[2]).copy(fresh.data(), fresh.size());
    ++version;
    server.commit(offset_of(version), std::as_bytes(std::span(fresh)),
                  {.offset = 0, .value = version});
    std::cout << "version " << version << " replaces '" << old.data() << "'\n";
} catch (const rflush::Error& problem) {
    std::cerr << problem.what() << '\n';
    return 1;
}

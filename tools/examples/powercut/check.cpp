// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// The recovery check. The store must be consistent, and hold all that the client acknowledged.
// It may hold more: the power can fail between a commit and its acknowledgement.
#include "store.hpp"

#include <cinttypes>

using namespace store;

namespace {

std::uint64_t count_lines(const char* path) {
    std::FILE* file = std::fopen(path, "re");
    must(file != nullptr, "read the client's acknowledgements");
    std::uint64_t lines = 0;
    for (int letter = 0; (letter = std::fgetc(file)) != EOF;) {
        lines += letter == '\n' ? 1 : 0;
    }
    std::fclose(file);
    return lines;
}

WideCommit commit_of(const Layout& layout) {
    const WideCommit wide = layout.wide_commit;
    const bool is_wide = wide.count != 0 || wide.checksum != 0;
    return is_wide ? wide : WideCommit{layout.commit.count, layout.commit.checksum};
}

} // namespace

int main(int argc, char** argv) {
    if (argc != 3) {
        std::fputs("usage: example_store_check FILE CLIENT_OUTPUT\n", stderr);
        return 2;
    }
    const Layout& layout = *map(argv[1]).layout;
    const std::uint64_t acknowledged = count_lines(argv[2]);
    const auto [count, checksum] = commit_of(layout);

    if (count > capacity) {
        std::puts("this is not a store");
        return 1;
    }
    for (std::uint64_t number = 1; number <= count; ++number) {
        if (layout.records[number - 1] != make_record(number)) {
            std::printf("record %" PRIu64 " is committed, but damaged\n", number);
            return 1;
        }
    }
    if (checksum != checksum_of(std::span(layout.records).first(count))) {
        std::puts("the commit is torn: its count and its checksum disagree");
        return 1;
    }
    std::printf("records acknowledged: %" PRIu64 ", recovered: %" PRIu64 "\n", acknowledged, count);
    return count >= acknowledged ? 0 : 1;
}

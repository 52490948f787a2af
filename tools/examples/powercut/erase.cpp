// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Empties the store, and creates its file if there is none.
#include "store.hpp"

using namespace store;

int main(int argc, char** argv) {
    if (argc != 2) {
        std::fputs("usage: example_store_erase FILE\n", stderr);
        return 2;
    }
    *map(argv[1], O_CREAT).layout = {};
}

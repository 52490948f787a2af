// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "model.hpp"

#include <gtest/gtest.h>

namespace model {
namespace {

std::error_code open_to(World& world, const LogIntent& intent) {
    return code_of(
        [&] { detail::Writer(world.connector(), detail::options_for({{"a"}}, 0, intent)); });
}

TEST(Intent, WhatTheLogWouldRefuseStopsNoWriter) {
    World world({"a"});
    detail::Writer live = world.open({"a"});
    append(live, "one");
    const std::vector<Image> before = world.images();
    const std::string too_long(4096 - 32 - 24 + 1, 'x');
    EXPECT_EQ(open_to(world, {.trim = 3}), Errc::out_of_range);
    EXPECT_EQ(open_to(world, {.append = std::array{as_bytes(too_long)}}), Errc::log_full);
    EXPECT_TRUE(world.images() == before);
    EXPECT_EQ(append(live, "two"), 2U);
}

TEST(Intent, WhatTheLogWouldAllowIsNotDoneYet) {
    World world({"a"});
    append_to(world, {"a"}, {"one"});
    const std::string longest(4096 - 32 - 24, 'x');
    EXPECT_FALSE(open_to(world, {.trim = 0}));
    EXPECT_FALSE(open_to(world, {.trim = 2}));
    EXPECT_FALSE(open_to(world, {.append = std::array{as_bytes(longest)}}));
    EXPECT_EQ(records_of(world.regions["a"].visible), (Records{{1, "one"}}));
}

TEST(Intent, NoLogIsCreatedInOrderToRefuseIt) {
    World world({"a"});
    const std::string too_long(4096, 'x');
    EXPECT_EQ(open_to(world, {.trim = 1}), Errc::foreign_region);
    EXPECT_EQ(open_to(world, {.append = std::array{as_bytes(too_long)}}), Errc::log_full);
    EXPECT_EQ(world.regions["a"].visible, Image(8192));
}

} // namespace
} // namespace model

// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Regions with a volatile cache, and a network that delivers as late as it may.
#pragma once

#include <rflush/log/writer.hpp>

#include <deque>
#include <map>
#include <random>

namespace model {

using namespace rflush;
using Image = std::vector<std::byte>;

/// Thrown where the writer's machine loses power.
struct WriterDied {};

struct Region {
    Image visible;
    Image durable;
    std::deque<std::function<void()>> in_flight{};
    int boots = 0;
    int claimant = 0;

    void flush(Range range);
    /// The offsets of the units of this size that differ between cache and medium.
    [[nodiscard]] std::vector<std::size_t> dirty(std::size_t unit) const;
    /// Each dirty word reaches the medium or not, and all connections end.
    void cut_power(std::mt19937& random);
};

class World {
public:
    explicit World(const std::vector<std::string>& names, std::size_t size = 8192);

    detail::Writer open(const std::vector<std::string>& names, std::uint64_t epoch = 0);

    std::map<std::string, Region> regions;
    /// Called before each write, flush and store that reaches a region.
    std::function<void()> before_step = [] {};
    int connections = 0;
};

std::map<Sequence, std::string> records_of(Bytes image);
std::map<Sequence, std::string> records_of(detail::Writer& writer);
Sequence stage(detail::Writer& writer, const std::string& text);
Sequence append(detail::Writer& writer, const std::string& text);

/// The code of the Error that `action` throws; none if it returns.
std::error_code code_of(const std::function<void()>& action);

} // namespace model

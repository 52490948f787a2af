// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Regions with a volatile cache, behind connections that promise no more than they must.
#pragma once

#include "thrown.hpp"

#include <rflush/log/writer.hpp>

#include <deque>
#include <map>
#include <random>

namespace model {

using namespace rflush;
using Image = std::vector<std::byte>;
using Records = std::map<Sequence, std::string>;

/// Thrown where the writer's machine loses power.
struct WriterDied {};

/// A connection, and what is under way on it. That can still arrive after its writer is gone.
struct Link;

struct Region {
    Image visible;
    Image durable;
    /// The connection that last stored each word. Only that one's flush makes the word durable:
    /// after a failed write-back, nothing but a new store marks it dirty again.
    std::map<std::size_t, int> stored_by{};
    std::weak_ptr<Link> claimant{};
    int boots = 0;

    void write_back(Range range);
    /// The offsets of the units of this size that differ between cache and medium.
    [[nodiscard]] std::vector<std::size_t> dirty(std::size_t unit) const;
    /// Each dirty word reaches the medium or not, and all connections end.
    void cut_power(std::mt19937& random);
};

class World {
public:
    explicit World(const std::vector<std::string>& names, std::size_t size = 8192);

    std::unique_ptr<detail::Stream> connect(const std::string& name);
    detail::Writer::Connect connector();
    detail::Writer open(const std::vector<std::string>& names, std::uint64_t epoch = 0);
    /// What all the regions show.
    [[nodiscard]] std::vector<Image> images() const;

    /// Runs `action` once, when this many steps have passed.
    void after_steps(int steps, std::function<void()> action);

    std::map<std::string, Region> regions;
    /// Called before each read, write, flush and store that a writer waits for.
    std::function<void()> before_step = [] {};
    /// Asked at each flush. A flush that fails ends its connection.
    std::function<bool()> flush_fails = [] { return false; };
    /// Chooses the order of arrival.
    std::mt19937 random{1};
    std::vector<std::shared_ptr<Link>> links;
    int connections = 0;
};

Records records_of(Bytes image);
Records records_of(detail::Writer& writer);
Sequence stage(detail::Writer& writer, const std::string& text);
Sequence append(detail::Writer& writer, const std::string& text);
/// As the client's command: takes the log over with the next epoch, and appends.
void append_to(World& world, const std::vector<std::string>& names,
               const std::vector<std::string>& texts);

using thrown::code_of;
using thrown::message_of;

} // namespace model

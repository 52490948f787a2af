// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Regions with a volatile cache, behind connections that promise no more than they must.
#pragma once

#include "thrown.hpp"

#include <rflush/log/source.hpp>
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

class Link;
class World;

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
    /// Gives it other contents, as an operator does while its server is stopped.
    void replace(Image image);
    /// Each dirty word reaches the medium or not, and all connections end.
    void cut_power(std::mt19937& random);
};

/// A connection, and what is under way on it. That can still arrive after its writer is gone.
class Link : public std::enable_shared_from_this<Link> {
public:
    Link(World& world, Region& region);

    void post(const detail::Operation& operation);
    /// Carries out one step of some operation, in any order that the protocol allows.
    void deliver_one();
    [[nodiscard]] bool is_busy() const noexcept { return !pending_.empty(); }
    [[nodiscard]] bool has_claim_pending() const;
    /// Adds the completions that are due. After that it throws if the connection has ended.
    void collect(std::vector<detail::Completion>& completions);
    [[nodiscard]] bool was_fenced() const noexcept;

    Region& region;

private:
    struct Step {
        enum class Kind : std::uint8_t { read, write, flush, store, claim };

        Kind kind;
        std::uint64_t operation; ///< counted from 0
        Range range;
        Image data{};
        std::uint64_t expected = 0;
    };

    Step take_any();
    void land(const Step& step, int author);
    void flush(const Step& step);
    void claim(const Step& step);
    void end(Errc cause, std::uint64_t first_undone);

    World& world_;
    int number_;
    int boots_;
    std::deque<Step> pending_;
    std::deque<detail::Completion> results_; ///< of the operations from `collected_` on
    std::uint64_t collected_ = 0;
    std::optional<Errc> failure_;
    std::uint64_t first_failed_ = UINT64_MAX;
};

class World {
public:
    explicit World(const std::vector<std::string>& names, std::size_t size = 8192);

    std::shared_ptr<Link> connect(const std::string& name);
    /// Its channels finish all that is posted whenever they are asked for completions.
    detail::OpenChannel connector();
    detail::Writer open(const std::vector<std::string>& names, std::uint64_t epoch = 0);
    detail::Writer open(const std::vector<std::string>& names,
                        detail::EngineOptions::Purpose purpose);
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

std::vector<Endpoint> endpoints(const std::vector<std::string>& names);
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

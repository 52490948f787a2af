// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "model.hpp"

#include <utility>

namespace model {

struct Operation {
    enum class Kind { write, flush, store, claim };

    Kind kind;
    Range range;
    Image data{};
    std::uint64_t expected = 0;
};

struct Link {
    Region& region;
    int number;
    int boots;
    std::deque<Operation> pending{};
    std::optional<Errc> failure{};
    bool claimed = false; ///< the answer to the last claim
};

namespace {

using Kind = Operation::Kind;

/// What the server's own CPU stored, any flush covers.
constexpr int the_server = 0;

std::uint64_t word_at(const Region& region, std::uint64_t offset) {
    return detail::load<detail::Le64>(Bytes(region.visible).subspan(offset));
}

Image image_of(std::uint64_t value) {
    const detail::Le64 word = value;
    return {detail::bytes_of(word).begin(), detail::bytes_of(word).end()};
}

/// The only order that the log may count on: a word waits for the flushes before it, and anything
/// waits for earlier updates of the same bytes.
bool must_wait(const Operation& later, const Operation& earlier) {
    if (earlier.kind == Kind::flush) {
        return later.kind == Kind::store;
    }
    return later.range.offset < earlier.range.offset + earlier.range.length &&
           earlier.range.offset < later.range.offset + later.range.length;
}

Operation take_any(std::deque<Operation>& pending, std::mt19937& random) {
    auto chosen = pending.begin() + static_cast<std::ptrdiff_t>(random() % pending.size());
    for (;;) {
        const auto blocker = std::find_if(pending.begin(), chosen, [&](const Operation& earlier) {
            return must_wait(*chosen, earlier);
        });
        if (blocker == chosen) {
            break;
        }
        chosen = blocker;
    }
    Operation operation = std::move(*chosen);
    pending.erase(chosen);
    return operation;
}

void land(Region& region, const Operation& operation, int author) {
    const Range range = operation.range;
    std::ranges::copy(operation.data, region.visible.data() + range.offset);
    for (std::size_t word = range.offset; word < range.offset + range.length; word += 8) {
        region.stored_by[word] = author;
    }
}

void run_flush(World& world, Link& link, Range range) {
    const bool fails = world.flush_fails();
    auto& words = link.region.stored_by;
    for (auto word = words.lower_bound(range.offset);
         word != words.end() && word->first < range.offset + range.length;) {
        const bool covered = word->second == link.number || word->second == the_server;
        if (covered && (!fails || world.random() % 2 == 0)) {
            link.region.write_back({word->first, 8});
            word = words.erase(word);
        } else {
            ++word;
        }
    }
    if (fails) {
        link.failure = Errc::remote_failure;
        // Plain writes need no server, so those that are on their way may still land.
        std::erase_if(link.pending, [](const Operation& one) { return one.kind != Kind::write; });
    }
}

void run_claim(const std::shared_ptr<Link>& link, const Operation& operation) {
    Region& region = link->region;
    link->claimed = word_at(region, operation.range.offset) == operation.expected;
    if (!link->claimed) {
        return;
    }
    if (const auto last = std::exchange(region.claimant, link).lock(); last && last != link) {
        last->failure = Errc::peer_lost;
        last->pending.clear();
    }
    land(region, operation, the_server);
}

void deliver_one(World& world, const std::shared_ptr<Link>& link) {
    if (link->boots != link->region.boots) {
        link->pending.clear();
    }
    if (link->pending.empty()) {
        return;
    }
    const Operation operation = take_any(link->pending, world.random);
    if (operation.kind == Kind::flush) {
        run_flush(world, *link, operation.range);
    } else if (operation.kind == Kind::claim) {
        run_claim(link, operation);
    } else {
        land(link->region, operation, link->number);
    }
}

class Store final : public detail::Stream {
public:
    Store(World& world, const std::string& name)
        : world_(world), name_(name), region_(world.regions.at(name)),
          link_(std::make_shared<Link>(region_, ++world.connections, region_.boots)) {
        std::erase_if(world.links,
                      [](const auto& one) { return one.use_count() == 1 && one->pending.empty(); });
        world.links.push_back(link_);
    }

    [[nodiscard]] std::string name() const override { return name_; }
    [[nodiscard]] std::uint64_t size() const override { return region_.visible.size(); }

    void read(std::uint64_t offset, MutableBytes data) override {
        step();
        wait();
        std::memcpy(data.data(), region_.visible.data() + offset, data.size());
    }

    void flush(Range range) override {
        post({Kind::flush, range});
        wait();
    }

    // In two pieces, so that a part can arrive without the rest.
    void post_write(std::uint64_t offset, Bytes data) override {
        const std::size_t half = data.size() / 16 * 8;
        post({Kind::write, {offset, half}, {data.data(), data.data() + half}});
        post({Kind::write,
              {offset + half, data.size() - half},
              {data.data() + half, data.data() + data.size()}});
    }

    void post_durable_write(std::uint64_t offset, Bytes data) override {
        post_write(offset, data);
        post({Kind::flush, {offset, data.size()}});
    }

    void post_commit(std::uint64_t offset, Bytes data, Word word) override {
        post_durable_write(offset, data);
        post({Kind::store, {word.offset, 8}, image_of(word.value)});
        post({Kind::flush, {word.offset, 8}});
    }

    void wait() override {
        for (check(); !link_->pending.empty(); check()) {
            step();
            deliver_one(world_, link_);
        }
    }

    bool claim(Word word, std::uint64_t expected) override {
        wait();
        post({Kind::claim, {word.offset, 8}, image_of(word.value), expected});
        wait();
        return link_->claimed;
    }

    std::optional<std::uint64_t> look_again(std::uint64_t offset) override {
        return link_->boots == region_.boots && link_->failure == Errc::peer_lost
                   ? std::optional(word_at(region_, offset))
                   : std::nullopt;
    }

    void start_streaming(std::chrono::milliseconds /*timeout*/) override {}
    void mark() override { ++marks_; }
    int fd() override { return -1; }

    std::size_t take_marks() override {
        wait();
        return std::exchange(marks_, 0);
    }

private:
    void check() const {
        if (link_->boots != region_.boots || link_->failure) {
            throw Error(link_->failure.value_or(Errc::peer_lost), name_ + " is gone");
        }
    }

    void post(Operation operation) {
        check();
        link_->pending.push_back(std::move(operation));
    }

    /// Time passes, for the other connections too.
    void step() {
        world_.before_step();
        const std::shared_ptr<Link> other = world_.links[world_.random() % world_.links.size()];
        if (other != link_) {
            deliver_one(world_, other);
        }
    }

    World& world_;
    std::string name_;
    Region& region_;
    std::shared_ptr<Link> link_;
    std::size_t marks_ = 0;
};

template <class Log>
Records collect(Log& log) {
    Records records;
    log.read(log.first(), [&](const Record& record) {
        records.emplace(record.sequence, as_text(record.data));
        return true;
    });
    return records;
}

} // namespace

void Region::write_back(Range range) {
    std::memcpy(durable.data() + range.offset, visible.data() + range.offset, range.length);
}

std::vector<std::size_t> Region::dirty(std::size_t unit) const {
    std::vector<std::size_t> offsets;
    for (std::size_t offset = 0; offset < visible.size(); offset += unit) {
        if (std::memcmp(&visible[offset], &durable[offset], unit) != 0) {
            offsets.push_back(offset);
        }
    }
    return offsets;
}

void Region::cut_power(std::mt19937& random) {
    for (const std::size_t offset : dirty(8)) {
        write_back({offset, random() % 2 * 8});
    }
    visible = durable;
    stored_by.clear();
    ++boots;
}

World::World(const std::vector<std::string>& names, std::size_t size) {
    for (const std::string& name : names) {
        regions[name] = {Image(size), Image(size)};
    }
}

std::unique_ptr<detail::Stream> World::connect(const std::string& name) {
    return std::make_unique<Store>(*this, name);
}

detail::Writer::Connect World::connector() {
    return [this](const Endpoint& one) { return connect(one.host); };
}

detail::Writer World::open(const std::vector<std::string>& names, std::uint64_t epoch) {
    std::vector<Endpoint> replicas(names.size());
    std::ranges::transform(names, replicas.begin(),
                           [](const auto& name) { return Endpoint{name}; });
    return {connector(), replicas, epoch};
}

std::vector<Image> World::images() const {
    std::vector<Image> all;
    all.reserve(regions.size());
    for (const auto& [name, region] : regions) {
        all.push_back(region.visible);
    }
    return all;
}

void World::after_steps(int steps, std::function<void()> action) {
    before_step = [steps, action = std::move(action)]() mutable {
        if (steps-- == 0) {
            action();
        }
    };
}

Records records_of(Bytes image) {
    LogReader reader(image);
    return collect(reader);
}

Records records_of(detail::Writer& writer) {
    return collect(writer);
}

Sequence stage(detail::Writer& writer, const std::string& text) {
    return writer.stage(std::array{as_bytes(text)});
}

Sequence append(detail::Writer& writer, const std::string& text) {
    stage(writer, text);
    return writer.sync();
}

void append_to(World& world, const std::vector<std::string>& names,
               const std::vector<std::string>& texts) {
    detail::Writer writer = world.open(names);
    for (const std::string& text : texts) {
        append(writer, text);
    }
}

} // namespace model

// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "model.hpp"

#include <utility>

namespace model {

namespace {

/// What the server's own CPU stored, any flush covers.
constexpr int the_server = 0;

Image image_of(std::uint64_t value) {
    const detail::Le64 word = value;
    return {detail::bytes_of(word).begin(), detail::bytes_of(word).end()};
}

class EagerChannel final : public detail::Channel {
public:
    EagerChannel(World& world, const std::string& name)
        : world_(world), link_(world.connect(name)) {}

    [[nodiscard]] detail::RegionInfo region() const override {
        return {link_->region.visible.size()};
    }
    void post(detail::Operation&& operation) override { link_->post(operation); }
    bool arm() override { return true; }
    [[nodiscard]] std::array<pollfd, 2> descriptors() const override { return {}; }
    void take_events(std::span<const pollfd> /*fds*/) override {}
    [[nodiscard]] bool closed_by_peer() const override { return link_->was_fenced(); }

    // Time passes, for the other connections too.
    void collect(std::vector<detail::Completion>& completions) override {
        for (link_->collect(completions); link_->is_busy(); link_->collect(completions)) {
            world_.before_step();
            if (const auto other = world_.links[world_.random() % world_.links.size()];
                other != link_) {
                other->deliver_one();
            }
            link_->deliver_one();
        }
    }

private:
    World& world_;
    std::shared_ptr<Link> link_;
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

Link::Link(World& world, Region& region)
    : region(region), world_(world), number_(++world.connections), boots_(region.boots) {}

void Link::post(const detail::Operation& operation) {
    using Kind = detail::Operation::Kind;
    if (failure_ || boots_ != region.boots) {
        return;
    }
    const std::uint64_t number = collected_ + results_.size();
    const auto [offset, length] = operation.range;
    const Range word{operation.word.offset, 8};
    results_.emplace_back();
    if (operation.kind == Kind::read) {
        pending_.push_back({Step::Kind::read, number, operation.range});
        return;
    }
    if (operation.kind == Kind::claim) {
        pending_.push_back(
            {Step::Kind::claim, number, word, image_of(operation.word.value), operation.expected});
        return;
    }
    // In two pieces, so that a part can arrive without the rest.
    if (const std::byte* data = operation.data.bytes.data(); operation.kind != Kind::flush) {
        const std::size_t half = length / 16 * 8;
        pending_.push_back({Step::Kind::write, number, {offset, half}, {data, data + half}});
        pending_.push_back({Step::Kind::write,
                            number,
                            {offset + half, length - half},
                            {data + half, data + length}});
    }
    if (operation.kind != Kind::write) {
        pending_.push_back({Step::Kind::flush, number, operation.range});
    }
    if (operation.kind == Kind::commit) {
        pending_.push_back({Step::Kind::store, number, word, image_of(operation.word.value)});
        pending_.push_back({Step::Kind::flush, number, word});
    }
}

// The only order that the log may count on: a word waits for the flushes before it, and anything
// waits for earlier updates of the same bytes.
Link::Step Link::take_any() {
    const auto must_wait = [](const Step& later, const Step& earlier) {
        if (earlier.kind == Step::Kind::flush) {
            return later.kind == Step::Kind::store || later.kind == Step::Kind::claim;
        }
        return earlier.kind != Step::Kind::read &&
               later.range.offset < earlier.range.offset + earlier.range.length &&
               earlier.range.offset < later.range.offset + later.range.length;
    };
    auto chosen = pending_.begin() + static_cast<std::ptrdiff_t>(world_.random() % pending_.size());
    for (;;) {
        const auto blocker = std::find_if(pending_.begin(), chosen, [&](const Step& earlier) {
            return must_wait(*chosen, earlier);
        });
        if (blocker == chosen) {
            break;
        }
        chosen = blocker;
    }
    Step step = std::move(*chosen);
    pending_.erase(chosen);
    return step;
}

void Link::land(const Step& step, int author) {
    std::ranges::copy(step.data, region.visible.data() + step.range.offset);
    for (std::size_t word = step.range.offset; word < step.range.offset + step.range.length;
         word += 8) {
        region.stored_by[word] = author;
    }
}

void Link::end(Errc cause, std::uint64_t first_undone) {
    failure_ = failure_.value_or(cause);
    first_failed_ = std::min(first_failed_, first_undone);
    for (const Step& step : pending_) {
        first_failed_ = std::min(first_failed_, step.operation);
    }
}

void Link::flush(const Step& step) {
    const bool fails = world_.flush_fails();
    auto& words = region.stored_by;
    for (auto word = words.lower_bound(step.range.offset);
         word != words.end() && word->first < step.range.offset + step.range.length;) {
        const bool covered = word->second == number_ || word->second == the_server;
        if (covered && (!fails || world_.random() % 2 == 0)) {
            region.write_back({word->first, 8});
            word = words.erase(word);
        } else {
            ++word;
        }
    }
    if (fails) {
        end(Errc::remote_failure, step.operation);
        // Plain writes need no server, so those that are on their way may still land.
        std::erase_if(pending_, [](const Step& one) { return one.kind != Step::Kind::write; });
    }
}

void Link::claim(const Step& step) {
    if (detail::load<detail::Le64>(Bytes(region.visible).subspan(step.range.offset)) !=
        step.expected) {
        results_.at(step.operation - collected_).mismatch = true;
        return;
    }
    if (const auto last = std::exchange(region.claimant, weak_from_this()).lock();
        last && last.get() != this) {
        last->end(Errc::peer_lost, UINT64_MAX);
        last->pending_.clear();
    }
    land(step, the_server);
}

void Link::deliver_one() {
    if (boots_ != region.boots) {
        end(Errc::peer_lost, UINT64_MAX);
        pending_.clear();
    }
    if (pending_.empty()) {
        return;
    }
    const Step step = take_any();
    if (step.kind == Step::Kind::read) {
        const Bytes bytes = Bytes(region.visible).subspan(step.range.offset, step.range.length);
        results_.at(step.operation - collected_).data.assign(bytes.begin(), bytes.end());
    } else if (step.kind == Step::Kind::flush) {
        flush(step);
    } else if (step.kind == Step::Kind::claim) {
        claim(step);
    } else {
        land(step, number_);
    }
}

bool Link::has_claim_pending() const {
    return std::ranges::count(pending_, Step::Kind::claim, &Step::kind) != 0;
}

bool Link::was_fenced() const noexcept {
    return boots_ == region.boots && failure_ == Errc::peer_lost;
}

void Link::collect(std::vector<detail::Completion>& completions) {
    std::uint64_t undone = first_failed_;
    for (const Step& step : pending_) {
        undone = std::min(undone, step.operation);
    }
    for (; !results_.empty() && collected_ < undone; ++collected_, results_.pop_front()) {
        completions.push_back(std::move(results_.front()));
    }
    if (failure_ || boots_ != region.boots) {
        throw Error(failure_.value_or(Errc::peer_lost), "the connection is gone");
    }
}

void Region::replace(Image image) {
    visible = durable = std::move(image);
    stored_by.clear();
    ++boots;
}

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

std::shared_ptr<Link> World::connect(const std::string& name) {
    std::erase_if(links, [](const auto& one) { return one.use_count() == 1 && !one->is_busy(); });
    return links.emplace_back(std::make_shared<Link>(*this, regions.at(name)));
}

detail::OpenChannel World::connector() {
    return [this](const Endpoint& one, const ConnectOptions&, const std::stop_token&) {
        return std::make_unique<EagerChannel>(*this, one.host);
    };
}

std::vector<Endpoint> endpoints(const std::vector<std::string>& names) {
    std::vector<Endpoint> all(names.size());
    std::ranges::transform(names, all.begin(), [](const auto& name) { return Endpoint{name}; });
    return all;
}

detail::Writer World::open(const std::vector<std::string>& names, std::uint64_t epoch) {
    return {connector(), {.replicas = endpoints(names), .epoch = epoch}};
}

detail::Writer World::open(const std::vector<std::string>& names,
                           detail::EngineOptions::Purpose purpose) {
    return {connector(), {.purpose = purpose, .replicas = endpoints(names)}};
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
    writer.sync();
}

} // namespace model

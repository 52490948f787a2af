// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "model.hpp"

namespace model {
namespace {

class Store final : public detail::Store {
public:
    Store(World& world, const std::string& name)
        : world_(world), name_(name), region_(world.regions.at(name)), boots_(region_.boots),
          number_(++world.connections) {}

    [[nodiscard]] std::string name() const override { return name_; }
    [[nodiscard]] std::uint64_t size() const override { return region_.visible.size(); }

    void read(std::uint64_t offset, MutableBytes data) override {
        wait();
        std::memcpy(data.data(), region_.visible.data() + offset, data.size());
    }

    void flush(Range range) override {
        post_flush(range);
        wait();
    }

    void post_durable_write(std::uint64_t offset, Bytes data) override {
        post_write(offset, data);
        post_flush({offset, data.size()});
    }

    void post_commit(std::uint64_t offset, Bytes data, Word word) override {
        post_durable_write(offset, data);
        post_durable_write(word.offset, detail::bytes_of(detail::Le64(word.value)));
    }

    void wait() override {
        check();
        while (!region_.in_flight.empty()) {
            world_.before_step();
            check();
            region_.in_flight.front()();
            region_.in_flight.pop_front();
        }
    }

    bool claim(Word word, std::uint64_t expected) override {
        wait();
        if (word_at(word.offset) != expected) {
            return false;
        }
        region_.claimant = number_;
        claimed_ = true;
        post_write(word.offset, detail::bytes_of(detail::Le64(word.value)));
        wait();
        return true;
    }

    std::optional<std::uint64_t> look_again(std::uint64_t offset) override {
        return boots_ == region_.boots ? std::optional(word_at(offset)) : std::nullopt;
    }

private:
    [[nodiscard]] std::uint64_t word_at(std::uint64_t offset) const {
        return detail::load<detail::Le64>(Bytes(region_.visible).subspan(offset));
    }

    void check() const {
        if (boots_ != region_.boots || (claimed_ && region_.claimant != number_)) {
            throw Error(Errc::peer_lost, name_ + " is gone");
        }
    }

    void post_write(std::uint64_t offset, Bytes data) {
        check();
        region_.in_flight.emplace_back(
            [&region = region_, offset, copy = Image(data.begin(), data.end())] {
                std::ranges::copy(copy, region.visible.data() + offset);
            });
    }

    void post_flush(Range range) {
        check();
        region_.in_flight.emplace_back([&region = region_, range] { region.flush(range); });
    }

    World& world_;
    std::string name_;
    Region& region_;
    int boots_;
    int number_;
    bool claimed_ = false;
};

template <class Log>
std::map<Sequence, std::string> collect(Log& log) {
    std::map<Sequence, std::string> records;
    log.read(log.first(), [&](const Record& record) {
        records.emplace(record.sequence, as_text(record.data));
        return true;
    });
    return records;
}

} // namespace

void Region::flush(Range range) {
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
        flush({offset, random() % 2 * 8});
    }
    visible = durable;
    in_flight.clear();
    ++boots;
}

World::World(const std::vector<std::string>& names, std::size_t size) {
    for (const std::string& name : names) {
        regions[name] = {Image(size), Image(size)};
    }
}

detail::Writer World::open(const std::vector<std::string>& names, std::uint64_t epoch) {
    std::vector<Endpoint> replicas(names.size());
    std::ranges::transform(names, replicas.begin(),
                           [](const auto& name) { return Endpoint{name}; });
    return {[this](const Endpoint& one) { return std::make_unique<Store>(*this, one.host); },
            replicas, epoch};
}

std::map<Sequence, std::string> records_of(Bytes image) {
    LogReader reader(image);
    return collect(reader);
}

std::map<Sequence, std::string> records_of(detail::Writer& writer) {
    return collect(writer);
}

Sequence stage(detail::Writer& writer, const std::string& text) {
    return writer.stage(std::array{as_bytes(text)});
}

Sequence append(detail::Writer& writer, const std::string& text) {
    stage(writer, text);
    return writer.sync();
}

std::error_code code_of(const std::function<void()>& action) {
    try {
        action();
    } catch (const Error& problem) {
        return problem.code();
    }
    return {};
}

} // namespace model

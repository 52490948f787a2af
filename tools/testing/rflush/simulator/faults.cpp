// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// What machines and networks do to the log, and what its operator does.
#include "simulation.hpp"

namespace simulator {

void Simulation::cause_fault() {
    const std::string name = any_region();
    const std::size_t choice = below(12);
    if (choice < 2) {
        note("power cuts", name);
        world_.regions.at(name).cut_power(world_.random);
        return;
    }
    if (choice == 2) {
        flip_bit();
        return;
    }
    if (writers_.empty()) {
        return;
    }
    const auto writer =
        std::next(writers_.begin(), static_cast<std::ptrdiff_t>(below(writers_.size())));
    const milliseconds time(50 + below(one_in(2) ? 400 : 4000));
    if (choice == 3) {
        note("crashes", std::to_string(writer->number));
        if (writer->call && writer->call->to_store && !writer->call->has_effect) {
            late_stores_.push_back(*writer->call->to_store);
        }
        writers_.erase(writer);
    } else if (choice == 4) {
        note("pauses", std::to_string(writer->number));
        writer->paused_until = now_ + time / 4;
    } else if (choice == 5 && writer->engine.is_established()) {
        note("orderly ends", std::to_string(writer->number));
        writer->engine.close();
        writer->is_closing = true;
    } else if (choice < 8) {
        note("outages", name);
        outages_[name] = now_ + time;
    } else {
        const std::string target = one_in(4) ? "etcd" : name;
        note("partitions", fmt::format("{} from {}", writer->number, target));
        writer->cut_off_until[target] = now_ + time;
    }
}

// Only one region is ever damaged or erased, so that every record has an intact copy.
void Simulation::flip_bit() {
    if (victim_.empty() || counts_["bit flips"] >= 4) {
        return;
    }
    note("bit flips", victim_);
    model::Region& region = world_.regions.at(victim_);
    const detail::LogHeader header = checker_.read(region.durable).snapshot.header;
    if (const std::uint64_t used = header.state.tail - header.state.head.position; used != 0) {
        const std::size_t offset =
            detail::ring_offset + (header.state.head.position + below(used)) % header.capacity;
        const std::byte bit = std::byte{1} << below(8);
        region.visible[offset] ^= bit;
        region.durable[offset] ^= bit;
    }
}

void Simulation::move_log(std::vector<Endpoint> list) {
    if (LogFacts facts = facts_; facts.log_exists()) {
        note("moves", detail::names_of(list));
        facts.replicas = std::move(list);
        store(facts);
    }
}

void Simulation::replace_region(const std::string& name, model::Image image) {
    world_.regions.at(name).replace(std::move(image));
    replaced_at_[name] = now_;
    checker_.forget(name);
}

// A writer that finds no log in etcd, and only blank regions behind its addresses, starts a new
// one. The operator keeps the log that has records.
void Simulation::erase_second_logs() {
    const auto id_in = [&](const std::string& name) {
        const detail::LogHeader header =
            checker_.read(world_.regions.at(name).visible).snapshot.header;
        return header.is_blank() ? 0 : header.id;
    };
    const std::string& kept = *std::ranges::max_element(names_, {}, [&](const std::string& name) {
        return std::tuple(checker_.has_acknowledged_records(name), id_in(name) != 0,
                          id_in(name) == facts_.log_id);
    });
    for (const std::string& name : names_) {
        if (id_in(name) != 0 && id_in(name) != id_in(kept) &&
            !checker_.has_acknowledged_records(name)) {
            note("second logs", name);
            replace_region(name, model::Image(8192));
        }
    }
}

// An adoption needs all replicas, so it is refused if the only copy of a record is damaged. Such a
// record was never acknowledged, or the victim would not be alone with it.
void Simulation::erase_victim_of_lone_damage() {
    if (victim_.empty()) {
        return;
    }
    const Contents victim = checker_.read(world_.regions.at(victim_).durable);
    const auto is_lone = [&](Sequence sequence) {
        return std::ranges::none_of(names_, [&](const std::string& name) {
            const History other = checker_.read(world_.regions.at(name).durable).records;
            return name != victim_ && other.contains(sequence) &&
                   other.at(sequence) == victim.records.at(sequence);
        });
    };
    if (std::ranges::any_of(victim.damaged, is_lone)) {
        note("erasures", victim_);
        replace_region(victim_, model::Image(8192));
    }
}

// Once etcd has forgotten a set, a writer can record another without meeting any of its members.
// Neither side can then prove that the other's records were never acknowledged. The operator, who
// knows, erases a replica that has no acknowledged record of its own.
void Simulation::erase_diverged_replica() {
    if (!checker_.allows_old_etcd) {
        return;
    }
    const auto never_met = [](const detail::Lineage& one, const detail::Lineage& other) {
        return other.set.version != 0 && one.find(other.set.writer) == nullptr;
    };
    for (const std::string& name : names_) {
        const Contents erased = checker_.read(world_.regions.at(name).durable);
        const auto can_replace = [&](const std::string& other) {
            const Contents kept = checker_.read(world_.regions.at(other).durable);
            return never_met(kept.snapshot.lineage, erased.snapshot.lineage) &&
                   never_met(erased.snapshot.lineage, kept.snapshot.lineage) &&
                   std::ranges::none_of(erased.records, [&](const auto& entry) {
                       return checker_.is_acknowledged(entry.second) &&
                              std::ranges::count(kept.records, entry) == 0;
                   });
        };
        if (std::ranges::any_of(names_, can_replace)) {
            note("erasures of diverged replicas", name);
            replace_region(name, model::Image(8192));
            return;
        }
    }
}

void Simulation::make_mistake() {
    const std::string name = any_region();
    const std::size_t choice = below(12);
    if (choice < 2) {
        std::vector<Endpoint> list = model::endpoints(names_);
        for (std::size_t count = list.size(); count > 3; --count) {
            list.erase(list.begin() + static_cast<std::ptrdiff_t>(below(count)));
        }
        // Ports mean nothing here, so another port is another name for the same region.
        if (one_in(2)) {
            list[0] = {list[below(2)].host, 1};
            note("second names");
        }
        move_log(std::move(list));
    } else if (choice == 2) {
        const std::string other = any_region();
        note("swapped addresses", name + " " + other);
        std::swap(region_at_[name], region_at_[other]);
        ++world_.regions.at(region_at_[name]).boots;
        ++world_.regions.at(region_at_[other]).boots;
    } else if (choice == 3 && !victim_.empty()) {
        note("erasures", victim_);
        replace_region(victim_, model::Image(8192));
    } else if (choice < 6) {
        etcd_backups_.push_back(facts_);
        old_copies_[name] = world_.regions.at(name).durable;
    } else if (choice < 9 && checker_.allows_old_etcd) {
        const bool wipes = etcd_backups_.empty() || one_in(4);
        facts_ = wipes ? LogFacts{} : etcd_backups_[below(etcd_backups_.size())];
        facts_.revision = ++revision_;
        note(wipes ? "wiped etcds" : "restored etcds",
             fmt::format("{}.{}", facts_.set_epoch, facts_.set_version));
    } else if (choice == 9 && checker_.allows_old_etcd && writers_.size() < 3) {
        start_writer(detail::EngineOptions::Purpose::adopt, model::endpoints(names_));
    } else if (checker_.allows_old_copies && old_copies_.contains(name)) {
        note("old copies", name);
        replace_region(name, old_copies_[name]);
    }
}

} // namespace simulator

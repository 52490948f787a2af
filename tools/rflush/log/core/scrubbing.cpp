// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// How damaged records are found and repaired. A record has the same bytes at the same position on
// every replica, so it is rewritten in place, and the replica loses nothing meanwhile.
#include "../../common/fail.hpp"
#include "engine.hpp"

namespace rflush::detail {

void Engine::note_damage(Link& link, Place place) {
    link.session.scrub.damage.try_emplace(place.position, Scrub::Damage{place});
    has_changed_ = true;
}

void Engine::repair(Link& link) {
    Scrub& scrub = link.session.scrub;
    if (scrub.damage.empty()) {
        return;
    }
    std::erase_if(scrub.damage, [&](const auto& entry) {
        return entry.first < index_.head().position || entry.first >= link.session.agreed;
    });
    const auto due = std::ranges::find_if(
        scrub.damage, [&](const auto& entry) { return is_due(entry.second.retry_at); });
    if (due == scrub.damage.end()) {
        return;
    }
    const Place place = due->second.place;
    if (!scrub.repair || scrub.repair->place != place) {
        scrub.repair = Scan{.place = place, .window = options_.piece_size};
    }
    const std::string what = fmt::format("record {} is damaged on {}", place.sequence, link.name());
    try {
        if (!fill(*scrub.repair, link.session.agreed)) {
            return;
        }
    } catch (const Error& problem) {
        if (!options_.is_coordinated()) {
            throw damaged_record(link.name(), place.sequence);
        }
        notice("damage on " + link.name(), what + ", and no replica that answers has it intact");
        due->second.retry_at = now_ + std::chrono::seconds(5);
        scrub.repair.reset();
        has_changed_ = true;
        return;
    }
    const Buffer intact = scrub.repair->take_all();
    for (std::size_t done = 0; done < intact.bytes.size(); done += options_.piece_size) {
        const std::size_t length = std::min(options_.piece_size, intact.bytes.size() - done);
        post_records(link, place.position + done, intact.part(done, length), false);
    }
    notice("damage on " + link.name(), what + "; repairing it from another replica");
    scrub.damage.erase(due, scrub.damage.lower_bound(scrub.repair->place.position));
    scrub.repair.reset();
    has_changed_ = true;
}

void Engine::scrub(Link& link) {
    Scrub& scrub = link.session.scrub;
    if (!scrub.pass) {
        if (options_.scrub_rate == 0 || stage_ != Stage::leading || !is_due(scrub.next_at)) {
            return;
        }
        scrub.pass = Scan{index_.head(), link.session.id};
        scrub.pass_end = link.session.agreed;
    }
    for (Scan& scan = *scrub.pass; scan.place.position < scrub.pass_end;) {
        const auto damage = scrub.damage.find(scan.place.position);
        if (scan.place.position < index_.head().position) {
            scan = {index_.head(), scan.only};
        } else if (damage != scrub.damage.end()) {
            if (damage->second.retry_at <= now_) {
                return; // it is being repaired
            }
            scan = {index_.after_position(scan.place.position), scan.only};
        } else if (scan.place.sequence > scrub.urgent_until && options_.scrub_rate == 0) {
            break;
        } else if (scan.place.sequence > scrub.urgent_until && !is_due(scrub.next_at)) {
            return;
        } else if (bool is_ready = false;
                   !problem_of([&] { is_ready = fill(scan, scrub.pass_end); })) {
            if (!is_ready) {
                return;
            }
            const std::chrono::duration<double> time(
                static_cast<double>(scan.take_all().bytes.size()) /
                static_cast<double>(std::max<std::uint64_t>(options_.scrub_rate, 1)));
            scrub.next_at = now_ + std::chrono::ceil<milliseconds>(time);
        }
    }
    scrub.pass.reset();
    scrub.urgent_until = 0;
    scrub.next_at = now_ + options_.scrub_pause;
    has_changed_ = true;
}

// A reader reports damage through the coordinator. The scrub of that replica then goes there at
// full speed, and once it has passed the record, the report is taken out. True if one was.
bool Engine::take_damage_reports(LogFacts& facts) {
    const auto is_settled = [&](const DamageReport& report) {
        const auto link = std::ranges::find(links_, report.replica, &Link::address);
        if (link == links_.end() || report.sequence < index_.head().sequence ||
            report.sequence >= backlog_.acknowledged().sequence) {
            return true;
        }
        Scrub& scrub = link->session.scrub;
        if (link->phase != Phase::replicating || !scrub.damage.empty() ||
            (scrub.pass && scrub.pass->place.sequence <= scrub.urgent_until)) {
            return false;
        }
        if (std::exchange(scrub.reported, 0) == report.sequence) {
            return true;
        }
        scrub.pass = Scan{index_.before_sequence(report.sequence), link->session.id};
        scrub.pass_end = link->session.agreed;
        scrub.reported = scrub.urgent_until = report.sequence;
        return false;
    };
    return std::erase_if(facts.damaged, is_settled) != 0;
}

} // namespace rflush::detail

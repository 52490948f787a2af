// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "model.hpp"

#include <set>

namespace model {

/// What a recovered log may hold, and what it must.
struct Ledger {
    Records acknowledged;
    std::set<std::pair<Sequence, std::string>> offered;
    Sequence trimmed = 1;  ///< a trim to here has returned
    Sequence trimming = 1; ///< and one to here has begun
    Sequence contradicted = 0;

    void append(detail::Writer& writer, const std::vector<std::string>& texts,
                const std::function<void()>& sync) {
        Records batch;
        for (const std::string& text : texts) {
            offered.insert(*batch.emplace(stage(writer, text), text).first);
        }
        sync();
        acknowledge(batch);
    }

    void acknowledge(const Records& records) {
        for (const auto& record : records) {
            if (acknowledged.insert(record).first->second != record.second) {
                contradicted = record.first;
            }
        }
    }

    [[nodiscard]] std::string fault_in(detail::Writer& recovered) const {
        if (contradicted != 0) {
            return "two records were acknowledged as number " + std::to_string(contradicted);
        }
        if (recovered.first() < trimmed || recovered.first() > trimming) {
            return "it starts at " + std::to_string(recovered.first());
        }
        const auto found = records_of(recovered);
        for (const auto& [sequence, text] : acknowledged) {
            if (sequence >= recovered.first() &&
                (!found.contains(sequence) || found.at(sequence) != text)) {
                return "it lost record " + std::to_string(sequence);
            }
        }
        for (const auto& record : found) {
            if (!offered.contains(record)) {
                return "nobody wrote its record " + std::to_string(record.first);
            }
        }
        return {};
    }
};

} // namespace model

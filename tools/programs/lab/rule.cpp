// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "rule.hpp"

#include "names.hpp"

#include <programs/common/number.hpp>
#include <rflush/common/fail.hpp>
#include <rflush/common/text.hpp>

#include <infiniband/verbs.h>

#include <array>
#include <charconv>
#include <cmath>
#include <map>

namespace rflush::lab {
namespace {

constexpr std::uint64_t any_event = 100;
constexpr std::array kinds{Name{"error", RXE_FAULT_ERROR},
                           Name{"drop", RXE_FAULT_DROP},
                           Name{"duplicate", RXE_FAULT_DUPLICATE},
                           Name{"reorder", RXE_FAULT_REORDER},
                           Name{"corrupt", RXE_FAULT_CORRUPT},
                           Name{"delay", RXE_FAULT_DELAY},
                           Name{"hold", RXE_FAULT_HOLD},
                           Name{"silence", RXE_FAULT_SILENCE},
                           Name{"rnr", RXE_FAULT_RNR},
                           Name{"event", any_event},
                           Name{"verb", RXE_FAULT_VERB}};
constexpr std::array events{
    Name{"port_down", RXE_FAULT_PORT_DOWN}, Name{"qp_fatal", RXE_FAULT_QP_FATAL},
    Name{"device_fatal", RXE_FAULT_DEVICE_FATAL}, Name{"cq_overflow", RXE_FAULT_CQ_OVERFLOW}};
constexpr std::array ends{Name{"requester", 0}, Name{"responder", 1}};
constexpr std::array settings{Name{"op", 0},     Name{"nth", 1},   Name{"every", 2},
                              Name{"chance", 3}, Name{"qp", 4},    Name{"at", 5},
                              Name{"status", 6}, Name{"ms", 7},    Name{"packet", 8},
                              Name{"times", 9},  Name{"type", 10}, Name{"errno", 11}};

constexpr std::uint64_t certain = std::uint64_t{1} << 32;
constexpr std::uint64_t usual_ms = 1000;
constexpr std::uint64_t most_ms = std::uint64_t{24} * 60 * 60 * 1000;

template <class... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> format, Args&&... args) {
    detail::fail(detail::invalid_argument(), format, std::forward<Args>(args)...);
}

std::vector<std::string_view> split(std::string_view text, std::string_view separators) {
    std::vector<std::string_view> parts;
    for (std::size_t end = 0; end != std::string_view::npos; text.remove_prefix(end + 1)) {
        end = text.find_first_of(separators);
        parts.push_back(detail::trimmed(text.substr(0, end)));
    }
    return parts;
}

constexpr std::uint64_t bit(std::uint64_t op) {
    return std::uint64_t{1} << op;
}

/// The settings of one rule. Each is taken once, so that those which are left do not belong.
class Settings {
public:
    explicit Settings(std::span<const std::string_view> parts) {
        for (const std::string_view part : parts) {
            const std::size_t equals = part.find('=');
            if (equals == std::string_view::npos) {
                refuse("'{}' is not NAME=VALUE; a rule looks like error,op=write+read,nth=3", part);
            }
            const std::string name =
                word_for(settings, value_of(settings, part.substr(0, equals), "setting"));
            if (!given_.emplace(name, detail::trimmed(part.substr(equals + 1))).second) {
                refuse("{} is given twice", name);
            }
        }
    }

    std::optional<std::string_view> take(const std::string& name) {
        const auto node = given_.extract(name);
        return node ? std::optional(node.mapped()) : std::nullopt;
    }

    std::uint64_t count(const std::string& name, std::uint64_t most, std::uint64_t usual = 0) {
        const auto text = take(name);
        if (!text) {
            return usual;
        }
        const auto value = program::parse_count(*text);
        if (!value || *value == 0 || *value > most) {
            refuse("{} must be a whole number from 1 to {}, not '{}'", name, most, *text);
        }
        return *value;
    }

    std::uint64_t word(const std::string& name, Names names, std::uint64_t usual) {
        const auto text = take(name);
        if (!text) {
            return usual;
        }
        const auto number = program::parse_count(*text);
        if (number && std::ranges::find(names, *number, &Name::value) != names.end()) {
            return *number;
        }
        return value_of(names, *text, name == "at" ? "end" : name);
    }

    void require_none_left(const std::string& fault) const {
        if (!given_.empty()) {
            refuse("{} does not apply to {}", given_.begin()->first, fault);
        }
    }

private:
    std::map<std::string, std::string_view> given_;
};

std::uint64_t parse_chance(std::string_view text) {
    const bool is_percent = text.ends_with('%');
    const std::string_view digits =
        detail::trimmed(text.substr(0, text.size() - (is_percent ? 1 : 0)));
    double chance = 0;
    const auto [end, problem] = std::from_chars(digits.begin(), digits.end(), chance);
    chance /= is_percent ? 100 : 1;
    if (problem != std::errc() || end != digits.end() || !std::isfinite(chance) || chance <= 0 ||
        chance > 1) {
        refuse("chance must be above 0 and at most 1, such as 0.01 or 1%, not '{}'", text);
    }
    return static_cast<std::uint64_t>(std::ceil(chance * static_cast<double>(certain)));
}

std::uint64_t parse_ops(std::optional<std::string_view> text, bool of_verbs) {
    const Names names =
        of_verbs ? verbs().first(RXE_OP_attach_mcast - RXE_OP_open_device + 1) : operations();
    std::uint64_t ops = 0;
    if (!text) {
        for (const Name& name : names) {
            ops |= bit(name.value);
        }
        return ops & ~bit(RXE_OP_recv);
    }
    for (const std::string_view word : split(*text, "+|")) {
        ops |= bit(value_of(names, word, of_verbs ? "verb that can fail, named" : "operation"));
    }
    return ops;
}

/// A receive is a SEND, as its responder sees it.
void choose_requests(Settings& given, rxe_rule& rule) {
    const bool of_receives = (rule.ops & bit(RXE_OP_recv)) != 0;
    rule.at_responder = static_cast<std::uint32_t>(given.word("at", ends, of_receives ? 1 : 0));
    rule.qp = static_cast<std::uint32_t>(given.count("qp", (1U << 24) - 1));
    if (of_receives && rule.at_responder == 0) {
        refuse("a receive is at the responder");
    }
    if (of_receives) {
        rule.ops = (rule.ops & ~bit(RXE_OP_recv)) | bit(RXE_OP_send);
    }
}

std::uint64_t parse_status(Settings& given, bool at_responder, bool of_receives) {
    constexpr std::array possible{IBV_WC_REM_ACCESS_ERR, IBV_WC_REM_INV_REQ_ERR, IBV_WC_REM_OP_ERR,
                                  IBV_WC_LOC_LEN_ERR, IBV_WC_LOC_PROT_ERR};
    const std::uint64_t status =
        given.word("status", statuses(), of_receives ? IBV_WC_LOC_PROT_ERR : 0);
    if (at_responder && status != 0 && std::ranges::find(possible, status) == possible.end()) {
        refuse("a responder can fail a request with REM_ACCESS_ERR, REM_INV_REQ_ERR or REM_OP_ERR, "
               "and its receive with LOC_LEN_ERR or LOC_PROT_ERR; but not with {}",
               word_for(statuses(), status));
    }
    return status;
}

std::uint64_t parse_value(Settings& given, const rxe_rule& rule, bool of_receives) {
    switch (rule.fault) {
    case RXE_FAULT_ERROR:
        return parse_status(given, rule.at_responder != 0, of_receives);
    case RXE_FAULT_DROP:
    case RXE_FAULT_DUPLICATE:
    case RXE_FAULT_REORDER:
    case RXE_FAULT_CORRUPT:
        return given.count("packet", UINT32_MAX);
    case RXE_FAULT_DELAY:
    case RXE_FAULT_PORT_DOWN:
        return given.count("ms", most_ms, usual_ms);
    case RXE_FAULT_RNR:
        return given.count("times", 1'000'000, 1);
    case RXE_FAULT_VERB:
        return given.word("errno", error_numbers(), ENOMEM);
    default:
        return 0;
    }
}

Rule parse_parts(const std::string& text) {
    const std::vector<std::string_view> parts = split(text, ",");
    std::uint64_t fault = value_of(kinds, parts.front(), "kind of fault");
    Settings given{std::span(parts).subspan(1)};
    if (fault == any_event) {
        fault = given.word("type", events, 0);
        if (fault == 0) {
            refuse("an event needs type=port_down, qp_fatal, device_fatal or cq_overflow");
        }
    }
    Rule rule{.text = text};
    rule.is.fault = static_cast<std::uint32_t>(fault);
    rule.is.ops = parse_ops(given.take("op"), fault == RXE_FAULT_VERB);
    const bool of_receives = (rule.is.ops & bit(RXE_OP_recv)) != 0;
    if (fault != RXE_FAULT_VERB) {
        choose_requests(given, rule.is);
    }
    rule.is.nth = given.count("nth", INT64_MAX);
    rule.is.every = given.count("every", INT64_MAX);
    const auto chance = given.take("chance");
    rule.has_chance = chance.has_value();
    rule.is.chance = chance ? parse_chance(*chance) : certain;
    rule.is.value = static_cast<std::uint32_t>(parse_value(given, rule.is, of_receives));
    given.require_none_left(fault_name(fault));
    return rule;
}

} // namespace

Rule parse_rule(const std::string& text) {
    try {
        return parse_parts(text);
    } catch (const Error& problem) {
        detail::fail(problem.code(), "cannot use --fault '{}': {}", text, problem.what());
    }
}

std::string fault_name(std::uint64_t fault) {
    const bool is_event = std::ranges::find(events, fault, &Name::value) != events.end();
    return word_for(is_event ? Names(events) : Names(kinds), fault);
}

} // namespace rflush::lab

// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "incident.hpp"

#include "causes.hpp"
#include "names.hpp"
#include "rule.hpp"

#include <programs/explorer/control.hpp>
#include <programs/explorer/explorer.hpp>
#include <rflush/common/fail.hpp>

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>

namespace rflush::lab {
namespace {

constexpr std::array outcomes{
    Name{"failed", RXE_OUTCOME_FAILED},         Name{"refused", RXE_OUTCOME_REFUSED},
    Name{"refused", RXE_OUTCOME_VERB},          Name{"finding", RXE_OUTCOME_FINDING},
    Name{"put off", RXE_OUTCOME_DEFERRED},      Name{"dropped", RXE_OUTCOME_DROPPED},
    Name{"could not send", RXE_OUTCOME_UNSENT}, Name{"injected", RXE_OUTCOME_FAULT}};

/// A process chooses its own name, which must not send control codes to the terminal.
std::string printable(std::span<const char> bytes) {
    std::string text(bytes.data(), strnlen(bytes.data(), bytes.size()));
    std::ranges::replace_if(text, [](char letter) { return letter < ' ' || letter > '~'; }, '?');
    return text;
}

bool is_verb(const rxe_facts& facts) {
    return facts.op >= RXE_OP_open_device;
}

std::string opcode_of(const rxe_facts& facts) {
    if (is_verb(facts)) {
        return (facts.op == RXE_OP_mmap ? "" : "ibv_") + word_for(verbs(), facts.op);
    }
    std::string word = word_for(operations(), facts.op);
    std::ranges::transform(word, word.begin(), [](char letter) { return std::toupper(letter); });
    return word;
}

std::string status_of(const rxe_facts& facts) {
    return word_for(is_verb(facts) ? error_numbers() : statuses(), facts.status);
}

bool has_peer(const rxe_facts& facts) {
    return std::ranges::any_of(facts.peer, [](std::uint8_t byte) { return byte != 0; });
}

std::string describe_party(const Incident& incident) {
    const std::string process = printable(incident.process);
    std::string text = incident.device;
    if (incident.qpn != 0) {
        text += fmt::format(" QP {}", incident.qpn);
    }
    if (!process.empty()) {
        text += incident.pid != 0 ? fmt::format(" ({}, pid {})", process, incident.pid)
                                  : fmt::format(" ({})", process);
    }
    return text;
}

std::string describe_request(const Incident& incident) {
    const rxe_facts& facts = incident.facts;
    const bool is_own = incident.outcome == RXE_OUTCOME_FAILED || incident.is_finding();
    std::string text = opcode_of(facts);
    if (facts.op == RXE_OP_none) {
        text = is_own ? "a request" : "a packet";
    } else if (!is_verb(facts)) {
        text.insert(0, text.starts_with('A') ? "an " : "a ");
    }
    if (facts.length != 0) {
        text += " of " + program::count_of(facts.length, "byte");
    }
    if (incident.is_finding() && facts.address != 0) {
        text += fmt::format(" at {:#x}", facts.address);
    }
    if ((facts.flags & RXE_FACT_WR_ID) != 0) {
        text += fmt::format(" ({}wr_id {})",
                            incident.outcome == RXE_OUTCOME_REFUSED ? "receive " : "", facts.wr_id);
    }
    return text;
}

} // namespace

std::string Incident::text() const {
    const std::string party = describe_party(*this);
    const std::string request = describe_request(*this);
    if (outcome == RXE_OUTCOME_FAULT) {
        return fmt::format("{} got the fault '{}' at {}, number {} of its rule", party,
                           fault_name(facts.values[1]), request, facts.values[2]);
    }
    if (is_finding()) {
        return fmt::format("{} has a mistake, {}, in {}: {}", party, cause_of(facts.cause).name,
                           request, explain(facts));
    }
    if (facts.cause == RXE_CAUSE_set_to_error) {
        return fmt::format("{} flushed its requests: {}", party, explain(facts));
    }
    const bool is_completion = facts.cause == RXE_CAUSE_cq_overflow;
    return fmt::format("{} {} {}{}{}{}: {}", party, word_for(outcomes, outcome),
                       is_completion ? "the completion of " : "", request,
                       outcome == RXE_OUTCOME_DROPPED && has_peer(facts) && !is_completion
                           ? " from " + gid_text(std::data(facts.peer))
                           : "",
                       facts.status != 0 ? " with " + status_of(facts) : "", explain(facts));
}

std::string Incident::advice() const {
    const std::string_view advice = cause_of(facts.cause).advice;
    return advice.empty() ? ""
                          : fmt::format("\n    {}: {}", is_finding() ? "fix" : "check", advice);
}

std::vector<program::Field> Incident::fields() const {
    const Cause& cause = cause_of(facts.cause);
    std::vector<program::Field> all{{"cause", std::string(cause.name)}};
    const auto add = [&](bool is_known, const char* name, auto value) {
        if (is_known) {
            all.push_back({name, value});
        }
    };
    add(is_finding(), "finding", std::string(cause.name));
    add(true, "code", std::uint64_t{facts.cause});
    add(true, "outcome", word_for(outcomes, outcome));
    add(true, "device", device);
    add(qpn != 0, "qp", std::uint64_t{qpn});
    add(process[0] != 0, "process", printable(process));
    add(pid != 0, "pid", static_cast<std::uint64_t>(pid));
    add(facts.op != RXE_OP_none, "opcode", opcode_of(facts));
    add((facts.flags & RXE_FACT_WR_ID) != 0, "wr_id", std::uint64_t{facts.wr_id});
    add(facts.status != 0, "status", status_of(facts));
    add(facts.address != 0, "address", std::uint64_t{facts.address});
    add(facts.length != 0, "length", std::uint64_t{facts.length});
    add(facts.key != 0, "key", std::uint64_t{facts.key});
    add(has_peer(facts), "peer", gid_text(std::data(facts.peer)));
    add(outcome == RXE_OUTCOME_FAULT, "fault", fault_name(facts.values[1]));
    add(outcome == RXE_OUTCOME_FAULT, "nth", std::uint64_t{facts.values[2]});
    add(true, "count", std::uint64_t{count});
    add(true, "time", static_cast<double>(time) / 1e9);
    add(true, "text", text());
    add(true, "advice", std::string(cause.advice));
    return all;
}

Records::Records() : file_(program::open_driver_file(RXE_INCIDENT_FILE)), buffer_(512) {}

std::vector<Incident> Records::news() {
    ssize_t size = 0;
    while ((size = read(file_.get(), buffer_.data(), std::span(buffer_).size_bytes())) < 0) {
        if (errno == EIO) {
            has_ended_ = true;
            return {};
        }
        if (errno != EMSGSIZE) {
            throw_errno(errno, "read the driver's incidents");
        }
        buffer_.resize(2 * buffer_.size());
    }
    std::vector<Incident> found;
    for (const rxe_listed_incident& listed :
         std::span(buffer_).first(static_cast<std::size_t>(size) / sizeof(rxe_listed_incident))) {
        found.push_back({listed.incident, printable(listed.device)});
    }
    std::ranges::sort(found, {}, &Incident::serial);
    return found;
}

} // namespace rflush::lab

// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "causes.hpp"

#include "names.hpp"

#include <programs/common/number.hpp>
#include <rflush/common/fail.hpp>

#include <arpa/inet.h>
#include <rdma/rxe_refusal.h>

#include <algorithm>
#include <array>
#include <cstring>

namespace rflush::lab {
namespace {

constexpr std::array table{
// NOLINTNEXTLINE(*-macro-usage): the table is made to be read like this
#define RXE_CAUSE(code, name, summary, detail, advice) Cause{code, #name, summary, detail, advice},
#include <rdma/rxe_cause_table.h>
};

constexpr std::array services{Name{"an RC QP", 0x00},
                              Name{"a UC QP", 0x20},
                              Name{"an RD QP", 0x40},
                              Name{"a UD QP", 0x60},
                              Name{"a congestion notifier", 0x80},
                              Name{"an XRC QP", 0xa0}};

std::string format_value(std::span<const __u64> values, std::string_view format) {
    const std::uint64_t value = values.front();
    if (format == "hex") {
        return fmt::format("{:#x}", value);
    }
    if (format == "signed") {
        return std::to_string(static_cast<std::int64_t>(value));
    }
    if (format == "size") {
        return fmt::format("{} KiB", value / 1024);
    }
    if (format == "gid") {
        return gid_text(values.data());
    }
    if (format == "rights" || format == "attributes") {
        return format == "rights" ? words_for_bits(access_rights(), value, "IBV_ACCESS_")
                                  : words_for_bits(qp_attributes(), value, "IBV_QP_");
    }
    if (format == "cause") {
        return rxe_cause_name(static_cast<unsigned int>(value));
    }
    if (format == "refusal") {
        return rxe_refusal_text(static_cast<rxe_refusal>(value));
    }
    return word_for(format == "state"     ? qp_states()
                    : format == "limit"   ? limits()
                    : format == "service" ? Names(services)
                                          : Names(),
                    value);
}

std::string fill_in(std::string_view field, const rxe_facts& facts) {
    if (field == "key") {
        return fmt::format("{}key {:#x}", (facts.flags & RXE_FACT_LOCAL_KEY) != 0 ? 'l' : 'r',
                           facts.key);
    }
    if (field == "address") {
        return fmt::format("{:#x}", facts.address);
    }
    if (field == "peer") {
        return gid_text(std::data(facts.peer));
    }
    return format_value(std::span(facts.values).subspan(static_cast<std::size_t>(field[0] - '0')),
                        field.substr(std::min<std::size_t>(2, field.size())));
}

} // namespace

std::span<const Cause> causes() {
    return table;
}

const Cause& cause_of(unsigned int code) {
    static constexpr Cause unknown{0, "unknown", "this program is too old to know the cause", "",
                                   "install the rxe-lab of the driver's version"};
    const auto* found = std::ranges::find(table, code, &Cause::code);
    return found != table.end() ? *found : unknown;
}

// Some programs print it in hexadecimal without a 0x. No code reads as another in the other base.
const Cause& find_cause(const std::string& text) {
    const std::string word = normalised(text);
    const std::array numbers{program::parse_count(word), program::parse_count("0x" + word)};
    std::vector<Name> names;
    for (const Cause& cause : table) {
        if (std::ranges::find(numbers, cause.code) != numbers.end()) {
            return cause;
        }
        names.push_back({cause.name, cause.code});
    }
    if (numbers[0] || numbers[1]) {
        detail::fail(detail::invalid_argument(),
                     "{} is no vendor_err of rxe-flush, whose codes run from {:#x} to {:#x}; a "
                     "successful completion has 0, and so has the kernel's own rxe",
                     word, table.front().code, table.back().code);
    }
    return cause_of(static_cast<unsigned int>(value_of(names, text, "cause")));
}

std::string explain(const rxe_facts& facts) {
    const Cause& cause = cause_of(facts.cause);
    std::string_view rest = cause.detail.empty() ? cause.summary : cause.detail;
    std::string text;
    for (std::size_t open = 0; (open = rest.find('{')) != std::string_view::npos;) {
        const std::size_t close = rest.find('}', open);
        text += std::string(rest.substr(0, open)) +
                fill_in(rest.substr(open + 1, close - open - 1), facts);
        rest.remove_prefix(close + 1);
    }
    return text + std::string(rest);
}

std::string gid_text(const void* bytes) {
    in6_addr gid{};
    std::memcpy(&gid, bytes, sizeof(gid));
    std::array<char, INET6_ADDRSTRLEN> text{};
    const std::string_view written = inet_ntop(AF_INET6, &gid, text.data(), text.size());
    return std::string(IN6_IS_ADDR_V4MAPPED(&gid) ? written.substr(written.rfind(':') + 1)
                                                  : written);
}

} // namespace rflush::lab

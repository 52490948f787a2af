// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "names.hpp"

#include <rflush/common/fail.hpp>
#include <rflush/common/text.hpp>

#include <infiniband/verbs.h>
#include <rdma/rdma_flush.h>
#include <rdma/rxe_cause.h>

#include <array>
#include <bit>
#include <cstring>
#include <numeric>

namespace rflush::lab {
namespace {

/// How many letters have to be added, removed or changed.
std::size_t distance(std::string_view from, std::string_view to) {
    std::vector<std::size_t> row(to.size() + 1);
    std::iota(row.begin(), row.end(), 0);
    for (const char letter : from) {
        std::size_t diagonal = row[0]++;
        for (std::size_t i = 1; i < row.size(); ++i) {
            const std::size_t changed = diagonal + (letter == to[i - 1] ? 0 : 1);
            diagonal = row[i];
            row[i] = std::min({changed, row[i] + 1, row[i - 1] + 1});
        }
    }
    return row.back();
}

std::string advice_for(Names names, const std::string& given) {
    const auto distance_to = [&](const Name& name) {
        const std::string word = normalised(name.word);
        const bool is_part =
            given.size() > 3 && (word.starts_with(given) || given.starts_with(word));
        return std::min(distance(given, word), is_part ? 2 : SIZE_MAX);
    };
    const Name& nearest = *std::ranges::min_element(names, {}, distance_to);
    constexpr std::size_t most_listed = 24;
    if (distance_to(nearest) <= std::max<std::size_t>(2, given.size() / 3) ||
        names.size() > most_listed) {
        return fmt::format("did you mean '{}'?", nearest.word);
    }
    std::string list;
    for (const Name& name : names) {
        list += (list.empty() ? "" : ", ") + std::string(name.word);
    }
    return "choose from " + list;
}

} // namespace

// NOLINTBEGIN(*-macro-usage): each word is spelled as its constant is
#define OP(name)                                                                                   \
    Name {                                                                                         \
        #name, RXE_OP_##name                                                                       \
    }
#define STATUS(name)                                                                               \
    Name {                                                                                         \
        #name, IBV_WC_##name                                                                       \
    }
#define STATE(name)                                                                                \
    Name {                                                                                         \
        #name, IBV_QPS_##name                                                                      \
    }
#define ATTRIBUTE(name)                                                                            \
    Name {                                                                                         \
        #name, IBV_QP_##name                                                                       \
    }
#define RIGHT(name)                                                                                \
    Name {                                                                                         \
        #name, IBV_ACCESS_##name                                                                   \
    }
// NOLINTEND(*-macro-usage)

Names operations() {
    static constexpr std::array names{OP(send),   OP(write), OP(read),
                                      OP(atomic), OP(flush), OP(atomic_write),
                                      OP(recv),   OP(bind),  OP(local_inv)};
    return names;
}

Names verbs() {
    static constexpr std::array names{
        OP(open_device), OP(alloc_pd),     OP(reg_mr),       OP(alloc_mw),   OP(create_cq),
        OP(resize_cq),   OP(create_srq),   OP(modify_srq),   OP(create_qp),  OP(modify_qp),
        OP(create_ah),   OP(attach_mcast), OP(detach_mcast), OP(destroy_qp), OP(dereg_mr),
        OP(advise_mr),   OP(post_send),    OP(post_recv),    OP(mmap)};
    return names;
}

Names statuses() {
    static constexpr std::array names{
        STATUS(LOC_LEN_ERR),    STATUS(LOC_QP_OP_ERR),   STATUS(LOC_PROT_ERR),
        STATUS(WR_FLUSH_ERR),   STATUS(MW_BIND_ERR),     STATUS(BAD_RESP_ERR),
        STATUS(LOC_ACCESS_ERR), STATUS(REM_INV_REQ_ERR), STATUS(REM_ACCESS_ERR),
        STATUS(REM_OP_ERR),     STATUS(RETRY_EXC_ERR),   STATUS(RNR_RETRY_EXC_ERR),
        STATUS(REM_ABORT_ERR),  STATUS(FATAL_ERR),       STATUS(RESP_TIMEOUT_ERR),
        STATUS(GENERAL_ERR)};
    return names;
}

Names error_numbers() {
    static const std::vector<Name> names = [] {
        std::vector<Name> all{{"ENOTSUP", ENOTSUP}, {"EWOULDBLOCK", EWOULDBLOCK}};
        for (int number = EHWPOISON; number > 0; --number) {
            if (const char* word = strerrorname_np(number)) {
                all.insert(all.begin(), {word, static_cast<std::uint64_t>(number)});
            }
        }
        return all;
    }();
    return names;
}

Names qp_states() {
    static constexpr std::array names{STATE(RESET), STATE(INIT), STATE(RTR), STATE(RTS),
                                      STATE(SQD),   STATE(SQE),  STATE(ERR)};
    return names;
}

Names qp_attributes() {
    static constexpr std::array names{ATTRIBUTE(STATE),
                                      ATTRIBUTE(CUR_STATE),
                                      ATTRIBUTE(EN_SQD_ASYNC_NOTIFY),
                                      ATTRIBUTE(ACCESS_FLAGS),
                                      ATTRIBUTE(PKEY_INDEX),
                                      ATTRIBUTE(PORT),
                                      ATTRIBUTE(QKEY),
                                      ATTRIBUTE(AV),
                                      ATTRIBUTE(PATH_MTU),
                                      ATTRIBUTE(TIMEOUT),
                                      ATTRIBUTE(RETRY_CNT),
                                      ATTRIBUTE(RNR_RETRY),
                                      ATTRIBUTE(RQ_PSN),
                                      ATTRIBUTE(MAX_QP_RD_ATOMIC),
                                      ATTRIBUTE(ALT_PATH),
                                      ATTRIBUTE(MIN_RNR_TIMER),
                                      ATTRIBUTE(SQ_PSN),
                                      ATTRIBUTE(MAX_DEST_RD_ATOMIC),
                                      ATTRIBUTE(PATH_MIG_STATE),
                                      ATTRIBUTE(CAP),
                                      ATTRIBUTE(DEST_QPN)};
    return names;
}

Names access_rights() {
    static constexpr std::array names{RIGHT(LOCAL_WRITE),
                                      RIGHT(REMOTE_WRITE),
                                      RIGHT(REMOTE_READ),
                                      RIGHT(REMOTE_ATOMIC),
                                      RIGHT(MW_BIND),
                                      Name{"FLUSH_GLOBAL", RDMA_ACCESS_FLUSH_GLOBAL},
                                      Name{"FLUSH_PERSISTENT", RDMA_ACCESS_FLUSH_PERSISTENT}};
    return names;
}

Names limits() {
    static constexpr std::array names{Name{"objects of this kind", RXE_LIMIT_OBJECTS},
                                      Name{"work requests in a queue", RXE_LIMIT_WR},
                                      Name{"scatter entries", RXE_LIMIT_SGE},
                                      Name{"max_inline_data", RXE_LIMIT_INLINE},
                                      Name{"entries in a CQ", RXE_LIMIT_CQE},
                                      Name{"max_qp_rd_atom", RXE_LIMIT_RD_ATOMIC},
                                      Name{"srq_limit", RXE_LIMIT_SRQ_LIMIT},
                                      Name{"pages of a fast registration", RXE_LIMIT_PAGES}};
    return names;
}

std::string word_for(Names names, std::uint64_t value) {
    const auto found = std::ranges::find(names, value, &Name::value);
    return found != names.end() ? std::string(found->word) : std::to_string(value);
}

std::string words_for_bits(Names names, std::uint64_t bits, std::string_view prefix) {
    std::string words;
    for (; bits != 0; bits &= bits - 1) {
        words += fmt::format("{}{}{}", words.empty() ? "" : " | ", prefix,
                             word_for(names, std::uint64_t{1} << std::countr_zero(bits)));
    }
    return words;
}

std::string normalised(std::string_view word) {
    std::string plain = detail::lower_case(detail::trimmed(word));
    std::ranges::replace(plain, '-', '_');
    for (const std::string_view prefix : {"ibv_", "wc_", "wr_rdma_", "rdma_"}) {
        if (plain.starts_with(prefix)) {
            plain.erase(0, prefix.size());
        }
    }
    return plain;
}

std::uint64_t value_of(Names names, std::string_view word, std::string_view what) {
    const std::string given = normalised(word);
    for (const Name& name : names) {
        if (const std::string own = normalised(name.word); given == own || given == "wr_" + own) {
            return name.value;
        }
    }
    detail::fail(detail::invalid_argument(), "there is no {} '{}'; {}", what, detail::trimmed(word),
                 advice_for(names, given));
}

} // namespace rflush::lab

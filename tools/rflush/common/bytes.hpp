// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <rflush/types.hpp>

#include <endian.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <type_traits>

namespace rflush::detail {

/// An unaligned little-endian integer, so that a struct of them is its own wire format.
template <class T>
class Le {
public:
    Le() = default;
    Le(T value) noexcept // NOLINT(google-explicit-constructor): stands in for a T
    {
        const std::uint64_t little = htole64(static_cast<std::uint64_t>(value));
        std::memcpy(bytes_.data(), &little, sizeof(T));
    }

    operator T() const noexcept { return get(); } // NOLINT(google-explicit-constructor)

    [[nodiscard]] T get() const noexcept {
        std::uint64_t little = 0;
        std::memcpy(&little, bytes_.data(), sizeof(T));
        return static_cast<T>(le64toh(little));
    }

private:
    std::array<std::byte, sizeof(T)> bytes_{};
};

using Le32 = Le<std::uint32_t>;
using Le64 = Le<std::uint64_t>;

template <class T>
Bytes bytes_of(const T& object) noexcept {
    static_assert(std::has_unique_object_representations_v<T>);
    return std::as_bytes(std::span(&object, 1));
}

/// Reads a T from the start of `bytes`. What is missing reads as zeros.
template <class T>
T load(Bytes bytes) noexcept {
    std::array<std::byte, sizeof(T)> raw{};
    if (bytes.size() >= raw.size()) { // a constant size needs no call
        std::memcpy(raw.data(), bytes.data(), raw.size());
    } else {
        std::ranges::copy(bytes, raw.begin());
    }
    return std::bit_cast<T>(raw);
}

inline bool fits(Range range, std::uint64_t size) noexcept {
    return range.offset <= size && range.length <= size - range.offset;
}

inline std::uintptr_t address_of(const void* pointer) noexcept {
    return std::bit_cast<std::uintptr_t>(pointer);
}

} // namespace rflush::detail

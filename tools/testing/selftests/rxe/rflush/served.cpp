// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "served.hpp"

#include <arpa/inet.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <libpmem2.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <cstring>
#include <fstream>
#include <mutex>
#include <random>
#include <sstream>

namespace {
thread_local std::size_t allocated = 0;

std::mutex persisting;
std::vector<rflush::Bytes> persisted;
thread_local pmem2_persist_fn real_persist = nullptr;
} // namespace

// The library finds this before libpmem2's own, as it finds the operators below.
pmem2_persist_fn pmem2_get_persist_fn(pmem2_map* map) {
    real_persist = reinterpret_cast<decltype(&pmem2_get_persist_fn)>(
        dlsym(RTLD_NEXT, "pmem2_get_persist_fn"))(map);
    return [](const void* start, std::size_t size) {
        real_persist(start, size);
        const std::scoped_lock lock(persisting);
        persisted.emplace_back(static_cast<const std::byte*>(start), size);
    };
}

void* operator new(std::size_t size) {
    ++allocated;
    return std::malloc(size);
}

void operator delete(void* memory) noexcept {
    std::free(memory);
}
void operator delete(void* memory, std::size_t /*size*/) noexcept {
    std::free(memory);
}

namespace selftest {

std::size_t allocations() {
    return allocated;
}

std::vector<Bytes> take_persisted() {
    const std::scoped_lock lock(persisting);
    return std::exchange(persisted, {});
}

std::string address_of_device(const std::string& device, int family) {
    const verbs::Context context = verbs::open_device(device);
    for (std::uint32_t index = 0; index < 32; ++index) {
        ibv_gid_entry entry{};
        if (ibv_query_gid_ex(context.get(), 1, index, &entry, 0) != 0) {
            continue;
        }
        const auto six = std::bit_cast<in6_addr>(entry.gid);
        const bool four = IN6_IS_ADDR_V4MAPPED(&six);
        if (four == (family == AF_INET) && !IN6_IS_ADDR_LINKLOCAL(&six)) {
            std::array<char, INET6_ADDRSTRLEN> text{};
            return inet_ntop(family, &entry.gid.raw[four ? 12 : 0], text.data(), text.size());
        }
    }
    skip(device + " has no address of that family");
}

bool devices_have_flush() {
    ibv_device_attr_ex attributes{};
    check(ibv_query_device_ex(verbs::open_device(peer_device_name()).get(), nullptr, &attributes),
          "query");
    return (attributes.device_cap_flags_ex >> 39 & 1) != 0;
}

ScratchFile::ScratchFile() : path("/var/tmp/rflush-XXXXXX") {
    const Descriptor file(mkstemp(path.data()), "create a file");
}

ScratchFile::~ScratchFile() {
    unlink(path.c_str());
}

std::string ScratchFile::contents() const {
    std::ostringstream text;
    text << std::ifstream(path).rdbuf();
    return text.str();
}

fiemap_extent extent_at(const std::string& path, std::uint64_t offset) {
    const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC), "open " + path);
    alignas(fiemap) std::array<std::byte, sizeof(fiemap) + sizeof(fiemap_extent)> room{};
    auto* map = reinterpret_cast<fiemap*>(room.data());
    map->fm_start = offset;
    map->fm_length = 1;
    map->fm_extent_count = 1;
    if (ioctl(file.get(), FS_IOC_FIEMAP, map) != 0) {
        skip("the filesystem of " + path + " does not show its extents");
    }
    return map->fm_extents[0];
}

bool ScratchFile::is_unwritten(std::uint64_t offset) const {
    return (extent_at(path, offset).fe_flags & FIEMAP_EXTENT_UNWRITTEN) != 0;
}

std::uint64_t word_at(const Memory& memory, std::size_t offset) {
    std::uint64_t word = 0;
    std::memcpy(&word, &memory.bytes()[offset], sizeof(word));
    return le64toh(word);
}

Memory blank_dax() {
    Memory memory = Memory::map(dax_path(), region_size);
    std::memset(memory.bytes().data(), 0, region_size);
    return memory;
}

Served::Served(Memory offered, ServerOptions options, int family)
    : memory(std::move(offered)), endpoint{address_of_device(peer_device_name(), family), 0},
      server(std::in_place, memory, endpoint, std::move(options)) {
    endpoint.port = server->port();
    resume();
}

void Served::resume() {
    thread_ = std::jthread([this](const std::stop_token& token) { server->run(token); });
}

Endpoint Served::listen(Endpoint address, const Settings& settings) {
    pause();
    address.port = server->listen(address, settings);
    resume();
    return address;
}

void Served::stop() {
    pause();
    server.reset();
}

void Served::restart() {
    server.emplace(memory, endpoint);
    resume();
}

std::string read_text(Connection& connection, std::uint64_t offset, std::size_t length) {
    std::string text(length, '?');
    connection.read(offset, writable(text));
    return text;
}

bool says(const std::string& message, std::string_view words) {
    std::cout << "said: " << message << '\n';
    return message.find(words) != std::string::npos;
}

std::string noise(std::size_t length) {
    static std::mt19937 random(1);
    std::string text(length, '\0');
    // A prime period shows any misplaced piece, and is quick to make under emulation.
    constexpr std::size_t period = 1021;
    std::generate_n(text.begin(), std::min(length, period),
                    [] { return static_cast<char>(random()); });
    for (std::size_t done = period; done < length; done += period) {
        std::memcpy(&text[done], text.data(), std::min(period, length - done));
    }
    return text;
}

} // namespace selftest

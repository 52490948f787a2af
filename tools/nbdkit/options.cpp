// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "options.hpp"

#include "nbdkit.hpp"

namespace rflush::nbd {
namespace {

bool refuse(const char* key, const char* value, const char* wanted) {
    nbdkit_error("cannot use %s=%s: give %s", key, value, wanted);
    return false;
}

} // namespace

const char* const options_help =
    "[server=]HOST[:PORT]      (required) The rdma_flush_server.\n"
    "source=ADDRESS            The local address, and so the RDMA device.\n"
    "key-file=FILE             For a server that requires a key.\n"
    "timeout=SECONDS           How long to wait for an answer (30).\n"
    "reconnect=SECONDS         How long requests wait for a lost server (timeout if given, or "
    "120).\n"
    "unflushed=SIZE            The most memory for writes that may have to be sent again (64M).\n"
    "method=native|read-after-write|request\n"
    "                          Flush this way or fail (the best of both ends).\n"
    "selectivity=range|region  Flush each written range, or the region once (by the medium).\n"
    "readonly=true             Take no writes, and so accept any region.\n"
    "volatile=true             Accept memory that does not survive a power cut.\n"
    "torn-sectors=true         Accept DAX memory, where a power cut can tear a sector.\n"
    "remote-clients=true       Admit NBD clients on other machines.\n"
    "force=true                Cut off other writers, and accept a region that holds a log.";

bool Options::set_time(const char* key, const char* value) {
    std::uint16_t seconds = 0;
    if (nbdkit_parse_uint16_t(key, value, &seconds) == -1) {
        return false;
    }
    if (std::string_view(key) == "reconnect") {
        reconnect = std::chrono::seconds(seconds);
        has_reconnect_ = true;
    } else {
        connection.timeout = std::chrono::seconds(seconds);
        reconnect = has_reconnect_ ? reconnect : std::chrono::seconds(seconds);
    }
    return seconds != 0 || refuse(key, value, "at least 1 second");
}

bool Options::set(const char* key, const char* value) {
    const std::string_view name = key;
    const std::string_view text = value;
    for (const auto& [flag_name, flag] : {std::pair{"readonly", &read_only},
                                          {"volatile", &allow_volatile},
                                          {"torn-sectors", &allow_torn_sectors},
                                          {"remote-clients", &allow_remote_clients},
                                          {"force", &force}}) {
        if (name == flag_name) {
            const int parsed = nbdkit_parse_bool(value);
            *flag = parsed == 1;
            return parsed != -1;
        }
    }
    if (name == "server") {
        if (!server.host.empty()) {
            return refuse(key, value, "one server; md can mirror two exports");
        }
        server = parse_endpoint(text);
        return true;
    }
    if (name == "source") {
        connection.source = text;
        return true;
    }
    if (name == "key-file") {
        connection.key = Key::from_file(value);
        return true;
    }
    if (name == "timeout" || name == "reconnect") {
        return set_time(key, value);
    }
    if (name == "unflushed") {
        const std::int64_t size = nbdkit_parse_size(value);
        most_unflushed = static_cast<std::uint64_t>(size);
        return size != -1 && (size >= 1 << 20 || refuse(key, value, "at least 1M"));
    }
    if (name == "method") {
        for (const Method method : {Method::native, Method::read_after_write, Method::request}) {
            if (to_string(method) == text) {
                connection.method = method;
                return true;
            }
        }
        return refuse(key, value, "native, read-after-write or request");
    }
    if (name == "selectivity") {
        flush_region = text == "region";
        return text == "region" || text == "range" || refuse(key, value, "range or region");
    }
    return refuse(key, value, "a parameter that 'nbdkit rflush --help' lists");
}

} // namespace rflush::nbd

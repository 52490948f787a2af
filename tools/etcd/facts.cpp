// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "facts.hpp"

#include "rflush/common/fail.hpp"

#include <nlohmann/json.hpp>

namespace rflush::detail {
namespace {

using nlohmann::json;

constexpr std::uint64_t facts_format = 2;

json endpoints_to_json(const std::vector<Endpoint>& endpoints) {
    json list = json::array();
    for (const Endpoint& endpoint : endpoints) {
        list.push_back(to_string(endpoint));
    }
    return list;
}

std::vector<Endpoint> endpoints_at(const json& object, const char* field) {
    std::vector<Endpoint> endpoints;
    for (const std::string& text : object.at(field).get<std::vector<std::string>>()) {
        endpoints.push_back(parse_endpoint(text));
    }
    return endpoints;
}

std::uint64_t number_at(const json& object, const char* field) {
    if (!object.at(field).is_number_unsigned()) {
        fail(Errc::damaged, "'{}' is not a whole number of 64 bits", field);
    }
    return object.at(field);
}

LogFacts facts_in(const json& object, std::uint64_t format) {
    LogFacts facts{.epoch = number_at(object, "epoch"),
                   .set_epoch = number_at(object, "set_epoch"),
                   .log_id = number_at(object, "log_id"),
                   .in_sync = endpoints_at(object, "in_sync"),
                   .replicas = endpoints_at(object, "replicas"),
                   .trim = number_at(object, "trim")};
    if (format > 1) {
        facts.writer = number_at(object, "writer");
        facts.set_writer = number_at(object, "set_writer");
        facts.set_version = number_at(object, "set_version");
        facts.in_sync_ids = object.at("in_sync_ids").get<std::vector<std::uint64_t>>();
    }
    for (const json& report : object.value("damaged", json::array())) {
        facts.damaged.push_back({parse_endpoint(report.at("replica").get<std::string>()),
                                 number_at(report, "sequence")});
    }
    return facts;
}

} // namespace

std::string facts_to_json(const LogFacts& facts) {
    json damaged = json::array();
    for (const DamageReport& report : facts.damaged) {
        damaged.push_back({{"replica", to_string(report.replica)}, {"sequence", report.sequence}});
    }
    // An operator's request leaves the format alone, so that it does not stop a writer of format 1.
    const json object{{"format", facts.writer != 0 ? facts_format : 1},
                      {"epoch", facts.epoch},
                      {"set_epoch", facts.set_epoch},
                      {"log_id", facts.log_id},
                      {"in_sync", endpoints_to_json(facts.in_sync)},
                      {"replicas", endpoints_to_json(facts.replicas)},
                      {"trim", facts.trim},
                      {"writer", facts.writer},
                      {"set_writer", facts.set_writer},
                      {"set_version", facts.set_version},
                      {"in_sync_ids", facts.in_sync_ids},
                      {"damaged", damaged}};
    try {
        return object.dump();
    } catch (const json::type_error&) {
        fail(Errc::bad_address, "cannot store a log's facts: a replica's name is not UTF-8");
    }
}

LogFacts facts_from_json(const std::string& text, const std::string& key) {
    std::uint64_t format = 0;
    try {
        const json object = json::parse(text);
        format = number_at(object, "format");
        if (format <= facts_format) {
            return facts_in(object, format);
        }
    } catch (const std::exception& problem) {
        fail(Errc::damaged,
             "cannot read etcd's key {}: it does not hold a log's facts ({}); delete it, and "
             "run 'adopt' on all the log's replicas",
             key, problem.what());
    }
    fail(Errc::newer_version,
         "cannot read etcd's key {}: it has format {}, and this library knows only {}; upgrade "
         "rflush",
         key, format, facts_format);
}

} // namespace rflush::detail

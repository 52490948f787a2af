// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Whatever a stranger sends, a server with a key admits nobody and tells nothing, and a client with
// the key still gets in. Whatever a server answers, the client can put it into words.
#include <rflush/client/refusal.hpp>
#include <rflush/server/access_control.hpp>

#include <cstdlib>

namespace {

using namespace rflush;
using namespace rflush::detail;

void require(bool holds) {
    if (!holds) {
        std::abort();
    }
}

struct Attempt {
    Hello hello;
    Gid client;
    Le32 milliseconds_later;
    std::uint8_t quotes_the_challenge;
};

void attack_server(Bytes input) {
    const ServerOptions options{.allow = {"192.0.2.0/25", "2001:db8::/33"},
                                .key = Key(as_bytes("a secret that is never in the input"))};
    AccessControl control(options, false, [](const Path& path) { return path.client[0] == 1; });
    const Path honest{.client = {1}, .port = default_port};
    AccessControl::Time now{};
    for (; !input.empty(); input = input.subspan(std::min(input.size(), sizeof(Attempt)))) {
        auto attempt = load<Attempt>(input);
        const Challenge challenge = control.judge({}, honest, now).challenge;
        if (attempt.quotes_the_challenge != 0) {
            attempt.hello.serial = challenge.serial;
        }
        const Welcome answer = control.judge(attempt.hello, {.client = attempt.client}, now);
        require(answer.status != Status::ok && answer.rkey == 0 && answer.address == 0);

        Hello proven{.wishes = attempt.hello.wishes, .serial = challenge.serial};
        proven.proof = proof_for(options.key, proven, challenge.nonce, honest);
        require(control.judge(proven, honest, now).status == Status::ok);
        now += std::chrono::milliseconds(attempt.milliseconds_later);
        require(control.judge(proven, honest, now).status == Status::key_needed);
    }
}

void attack_client(Bytes input) {
    Dialed rejected;
    rejected.welcome = load<Welcome>(input);
    require(refusal_in(rejected, {}).has_value());
    cause_in(rejected);
}

} // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    const Bytes input = std::as_bytes(std::span(data, size));
    attack_server(input);
    attack_client(input);
    return 0;
}

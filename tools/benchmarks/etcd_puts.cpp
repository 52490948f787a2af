// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Measures etcd's own puts, for bench_etcd.py, and prints the rates as JSON. It speaks gRPC as
// etcd's clients do, because the JSON gateway would add a cost that they do not pay.
#include <curl/curl.h>
#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <future>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

namespace {

constexpr std::size_t value_size = 128; // as the records of log_bench.cpp

/// A protobuf field that holds bytes.
std::string field(int number, const std::string& bytes) {
    constexpr int length_delimited = 2;
    std::string encoded(1, static_cast<char>((number << 3) | length_delimited));
    std::size_t length = bytes.size();
    for (; length >= 0x80; length >>= 7) {
        encoded += static_cast<char>(length | 0x80);
    }
    return encoded + static_cast<char>(length) + bytes;
}

/// A PutRequest in gRPC's frame: a byte for "not compressed", and a big-endian length.
std::string put_request(const std::string& key) {
    const std::string message = field(1, key) + field(2, std::string(value_size, 'x'));
    std::string frame(1, '\0');
    for (const int shift : {24, 16, 8, 0}) {
        frame += static_cast<char>(message.size() >> shift);
    }
    return frame + message;
}

/// One connection, with one put in flight.
class Client {
public:
    explicit Client(const std::string& url) {
        CURL* const curl = curl_.get();
        curl_easy_setopt(curl, CURLOPT_URL, (url + "/etcdserverpb.KV/Put").c_str());
        curl_easy_setopt(curl, CURLOPT_PROXY, "");
        curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
        curl_easy_setopt(curl, CURLOPT_HTTP_VERSION, long{CURL_HTTP_VERSION_2_PRIOR_KNOWLEDGE});
        curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers_.get());
        curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, collect);
        curl_easy_setopt(curl, CURLOPT_WRITEDATA, &answer_);
        curl_easy_setopt(curl, CURLOPT_HEADERDATA, &answer_);
    }
    Client(const Client&) = delete;
    Client& operator=(const Client&) = delete;

    void put(const std::string& key) {
        const std::string request = put_request(key);
        curl_easy_setopt(curl_.get(), CURLOPT_POSTFIELDSIZE, static_cast<long>(request.size()));
        curl_easy_setopt(curl_.get(), CURLOPT_POSTFIELDS, request.data());
        answer_.clear();
        const CURLcode result = curl_easy_perform(curl_.get());
        if (result != CURLE_OK || answer_.find("grpc-status: 0\r") == std::string::npos) {
            throw std::runtime_error(
                fmt::format("cannot put {}: {}\n{}", key, curl_easy_strerror(result), answer_));
        }
    }

private:
    static std::size_t collect(char* data, std::size_t size, std::size_t count, void* answer) {
        static_cast<std::string*>(answer)->append(data, size * count);
        return size * count;
    }

    std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> headers_{
        curl_slist_append(curl_slist_append(nullptr, "content-type: application/grpc"),
                          "te: trailers"),
        curl_slist_free_all};
    std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> curl_{curl_easy_init(), curl_easy_cleanup};
    std::string answer_; ///< the headers, the body and the trailers
};

/// Puts a second, of threads that each wait for one put at a time.
double rate(const std::string& url, int threads) {
    constexpr int total = 640;
    std::vector<std::unique_ptr<Client>> clients(static_cast<std::size_t>(threads));
    std::ranges::generate(clients, [&] { return std::make_unique<Client>(url); });
    const auto put_from_all = [&](int count) {
        std::vector<std::future<void>> workers(clients.size());
        for (std::size_t index = 0; index < clients.size(); ++index) {
            workers[index] = std::async(std::launch::async, [&, index] {
                for (int number = 0; number < count; ++number) {
                    clients[index]->put(fmt::format("{}/{}", index, number));
                }
            });
        }
        std::ranges::for_each(workers, &std::future<void>::get);
    };
    put_from_all(4); // connects, and warms up
    const auto start = std::chrono::steady_clock::now();
    put_from_all(total / threads);
    return total / std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

} // namespace

int main(int argc, char** argv) try {
    if (argc != 2) {
        throw std::runtime_error("usage: rflush-etcd-puts URL");
    }
    curl_global_init(CURL_GLOBAL_DEFAULT);
    const double one = rate(argv[1], 1);
    fmt::print("{{\"etcd_one\":{},\"etcd_sixteen\":{}}}\n", one, rate(argv[1], 16));
} catch (const std::exception& problem) {
    std::fprintf(stderr, "%s\n", problem.what());
    return 1;
}

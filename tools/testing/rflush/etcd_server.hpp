// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// For the library's tests, on the host and in guests.
#pragma once

#include <sys/types.h>

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

namespace fixture {

/// A folder that is removed with all that it holds.
class TemporaryFolder {
public:
    TemporaryFolder();
    TemporaryFolder(const TemporaryFolder&) = delete;
    TemporaryFolder& operator=(const TemporaryFolder&) = delete;
    ~TemporaryFolder();

    std::string operator/(const std::string& name) const { return path_ / name; }

private:
    std::filesystem::path path_;
};

struct EtcdSetup {
    std::string origin = "http://127.0.0.1"; ///< the URL for clients, without its port
    std::vector<std::string> arguments{};    ///< more of etcd's own
};

/// The real etcd, on free loopback ports. It dies with the thread that started it.
class EtcdServer {
public:
    /// Returns once it is ready.
    explicit EtcdServer(const EtcdSetup& setup = {});
    EtcdServer(const EtcdServer&) = delete;
    EtcdServer& operator=(const EtcdServer&) = delete;
    ~EtcdServer() { stop(); }

    /// The members of one cluster, all ready.
    static std::vector<std::unique_ptr<EtcdServer>> cluster(std::size_t size);

    [[nodiscard]] const std::string& url() const { return url_; }

    /// While it is paused, it accepts connections and answers nothing.
    void pause() const;
    void resume() const;
    /// Kills it. start() brings it back with its data, at the same URL, and waits until it is
    /// ready.
    void stop();
    void start();

private:
    struct Unstarted {};
    EtcdServer(const EtcdSetup& setup, Unstarted);
    void launch(const std::string& members);
    void await_ready();

    TemporaryFolder folder_;
    std::string url_;
    std::string peer_url_;
    std::string name_;
    std::vector<std::string> arguments_;
    pid_t process_ = 0;
};

} // namespace fixture

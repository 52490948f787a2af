// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "etcd_server.hpp"

#include "rflush/common/system.hpp"

#include <rflush/error.hpp>

#include <fcntl.h>
#include <netinet/in.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <set>
#include <sstream>

namespace fixture {
namespace {

using rflush::detail::Fd;

/// Never the same one twice, since a server that is stopped comes back to its own.
std::string free_port() {
    static std::set<std::uint16_t> given;
    for (;;) {
        const Fd probe(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), "make a socket");
        sockaddr_in address{};
        address.sin_family = AF_INET;
        address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
        auto* const generic = reinterpret_cast<sockaddr*>(&address);
        socklen_t size = sizeof address;
        if (bind(probe.get(), generic, size) != 0 ||
            getsockname(probe.get(), generic, &size) != 0) {
            rflush::throw_errno(errno, "find a free port");
        }
        if (given.insert(address.sin_port).second) {
            return std::to_string(ntohs(address.sin_port));
        }
    }
}

} // namespace

TemporaryFolder::TemporaryFolder() {
    std::string name = std::filesystem::temp_directory_path() / "rflush-XXXXXX";
    if (mkdtemp(name.data()) == nullptr) {
        rflush::throw_errno(errno, "make a temporary folder");
    }
    path_ = name;
}

TemporaryFolder::~TemporaryFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
}

EtcdServer::EtcdServer(const EtcdSetup& setup, Unstarted /*tag*/)
    : url_(setup.origin + ":" + free_port()), peer_url_("http://127.0.0.1:" + free_port()),
      name_(peer_url_.substr(peer_url_.rfind(':') + 1)), arguments_(setup.arguments) {}

EtcdServer::EtcdServer(const EtcdSetup& setup) : EtcdServer(setup, Unstarted{}) {
    start();
}

std::vector<std::unique_ptr<EtcdServer>> EtcdServer::cluster(std::size_t size) {
    std::vector<std::unique_ptr<EtcdServer>> servers;
    std::string members;
    while (servers.size() < size) {
        const auto& server = servers.emplace_back(new EtcdServer({}, Unstarted{}));
        members += (members.empty() ? "" : ",") + server->name_ + "=" + server->peer_url_;
    }
    for (const auto& server : servers) {
        server->launch(members);
    }
    for (const auto& server : servers) {
        server->await_ready();
    }
    return servers;
}

void EtcdServer::launch(const std::string& members) {
    std::vector<std::string> words{"etcd",
                                   "--name=" + name_,
                                   "--data-dir=" + folder_ / "data",
                                   "--listen-client-urls=" + url_,
                                   "--advertise-client-urls=" + url_,
                                   "--listen-peer-urls=" + peer_url_,
                                   "--initial-advertise-peer-urls=" + peer_url_,
                                   "--initial-cluster=" + members};
    words.insert(words.end(), arguments_.begin(), arguments_.end());
    std::vector<char*> argv;
    argv.reserve(words.size() + 1);
    for (std::string& word : words) {
        argv.push_back(word.data());
    }
    argv.push_back(nullptr);
    const Fd log(open((folder_ / "log").c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600),
                 "create etcd's log");
    const pid_t child = fork();
    if (child < 0) {
        rflush::throw_errno(errno, "start etcd");
    }
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        dup2(log.get(), STDOUT_FILENO);
        dup2(log.get(), STDERR_FILENO);
        execvp(argv[0], argv.data());
        _exit(127);
    }
    process_ = child;
}

void EtcdServer::await_ready() {
    const rflush::detail::Deadline deadline(std::chrono::minutes(3));
    for (;;) {
        if (waitpid(process_, nullptr, WNOHANG) != 0) {
            process_ = 0;
        }
        std::ostringstream log;
        log << std::ifstream(folder_ / "log").rdbuf();
        if (process_ == 0 || deadline.left() == 0) {
            throw std::runtime_error("etcd, of the package etcd-server, did not start:\n" +
                                     log.str());
        }
        if (log.view().find("serving client traffic") != std::string_view::npos) {
            return;
        }
        std::this_thread::sleep_for(std::chrono::milliseconds(20));
    }
}

void EtcdServer::pause() const {
    if (process_ != 0) {
        kill(process_, SIGSTOP);
        waitpid(process_, nullptr, WUNTRACED);
    }
}

void EtcdServer::resume() const {
    if (process_ != 0) {
        kill(process_, SIGCONT);
    }
}

void EtcdServer::stop() {
    if (process_ != 0) {
        kill(process_, SIGKILL);
        waitpid(std::exchange(process_, 0), nullptr, 0);
    }
}

void EtcdServer::start() {
    stop();
    // A member that has data takes its peers from there.
    launch(name_ + "=" + peer_url_);
    await_ready();
}

} // namespace fixture

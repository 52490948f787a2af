// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "program.hpp"

#include <rflush/common/system.hpp>

#include <sys/signalfd.h>
#include <unistd.h>

#include <csignal>
#include <thread>

namespace rflush::program {
namespace {

sigset_t interrupts;

} // namespace

std::stop_token stop_on_signals(bool from_terminal) {
    sigset_t signals{};
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    if (struct sigaction hangup{}; from_terminal && sigaction(SIGHUP, nullptr, &hangup) == 0) {
        sigaddset(&signals, SIGQUIT);
        if (hangup.sa_handler != SIG_IGN) {
            sigaddset(&signals, SIGHUP);
        }
    }
    pthread_sigmask(SIG_BLOCK, &signals, nullptr);
    const std::stop_source source;
    std::thread([signals, source] {
        int number = 0;
        sigwait(&signals, &number);
        source.request_stop();
    }).detach();
    return source.get_token();
}

// The signal is never taken, so that yield_to_interrupt() sees it until it ends the program. A
// shell stops its script only for a program that dies of the signal.
void on_interrupt(std::function<std::string()> tidy) {
    for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
        struct sigaction now{};
        sigaction(number, nullptr, &now);
        if (now.sa_handler != SIG_IGN) { // as under nohup
            sigaddset(&interrupts, number);
        }
    }
    detail::Fd arrivals(signalfd(-1, &interrupts, SFD_CLOEXEC), "watch for signals");
    pthread_sigmask(SIG_BLOCK, &interrupts, nullptr);
    std::thread([arrivals = std::move(arrivals), tidy = std::move(tidy)] {
        detail::wait_readable(arrivals.get(), detail::Deadline(std::chrono::milliseconds::max()));
        complain(tidy(), "interrupted");
        pthread_sigmask(SIG_UNBLOCK, &interrupts, nullptr);
    }).detach();
}

void yield_to_interrupt() {
    sigset_t pending{};
    sigpending(&pending);
    sigandset(&pending, &pending, &interrupts);
    while (sigisemptyset(&pending) == 0) {
        pause();
    }
}

} // namespace rflush::program

// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "../client/interrupt.hpp"

namespace rflush::detail {

using std::chrono::milliseconds;

/// Throws once a stop is requested.
inline void pause_for(milliseconds time, const std::stop_token& stop) {
    Interrupt(stop).pause(time);
}

/// A thread that takes no signal. The destructor stops it, and waits for it.
class Task {
public:
    /// The body may end by throwing stopped(). Anything else that it throws goes to `on_failure`.
    Task(const char* name, std::function<void(const std::stop_token&)> body,
         std::function<void(const Error&)> on_failure)
        : thread_(start_thread(
              name, [this, body = std::move(body), on_failure = std::move(on_failure)] {
                  try {
                      body(source_.get_token());
                  } catch (const Error& problem) {
                      if (!is_stop(problem)) {
                          on_failure(problem);
                      }
                  } catch (const std::exception& problem) {
                      on_failure(error(std::make_error_code(std::errc::state_not_recoverable),
                                       "cannot go on with the log: {}", problem.what()));
                  }
              })) {}
    Task(const Task&) = delete;
    Task& operator=(const Task&) = delete;
    void request_stop() noexcept { source_.request_stop(); }
    ~Task() {
        source_.request_stop();
        thread_.join();
    }

private:
    std::stop_source source_;
    std::thread thread_;
};

} // namespace rflush::detail

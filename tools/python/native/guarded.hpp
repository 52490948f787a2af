// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// An object of the library, which is for one thread at a time, as any Python thread may use it.
#pragma once

#include "errors.hpp"
#include "gil.hpp"

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <shared_mutex>
#include <thread>

namespace rflush::python {

/// Specialised for a class whose calls need not take turns.
template <class T>
inline constexpr bool is_thread_safe = false;

/// Calls take turns, and run without the GIL. No thread waits for a mutex here while it has the
/// GIL, and `driving_` comes before `turn_`.
template <class T>
class Guarded {
public:
    template <class... Args>
    explicit Guarded(const char* noun, Args&&... args)
        : noun_(noun),
          object_(without_gil([&] { return std::make_unique<T>(std::forward<Args>(args)...); })) {}

    ~Guarded() { close(); }

    [[nodiscard]] const char* noun() const noexcept { return noun_; }
    [[nodiscard]] bool closed() const noexcept { return closed_ || is_inherited(); }

    /// Returns `step(object)`. The step must not run Python code.
    template <class Step>
    auto call(Step step) {
        require_open();
        const WithoutGil released;
        const Turn turn(turn_);
        require_open();
        return std::invoke(step, *object_);
    }

    /// Runs `step(object)`, which may call Python code through call_back().
    template <class Step>
    void drive(Step step) {
        require_open();
        if (is_calling_back()) {
            throw std::runtime_error(std::string("a callback of the ") + noun_ + " cannot do that");
        }
        const WithoutGil released;
        const std::scoped_lock driving(driving_);
        const std::scoped_lock turn(turn_);
        require_open();
        const auto leave = [](Guarded* self) {
            self->driver_ = std::thread::id();
            if (self->closed_) {
                self->object_.reset();
            }
        };
        const std::unique_ptr<Guarded, decltype(leave)> leaving(this);
        driver_ = std::this_thread::get_id();
        step(*object_);
    }

    /// Within drive(): runs `step` with the GIL. Meanwhile any thread may use call(), so that two
    /// objects whose callbacks use each other do not deadlock.
    template <class Step>
    auto call_back(Step step) {
        turn_.unlock();
        const auto lock = [](Mutex* turn) { turn->lock(); };
        const std::unique_ptr<Mutex, decltype(lock)> relocking(&turn_);
        const WithGil held;
        return step();
    }

    /// Destroys something that the object has handed out, whether or not it is still open.
    template <class Part>
    void destroy(std::unique_ptr<Part>& part) {
        if (is_inherited()) {
            std::ignore = part.release();
            return;
        }
        const WithoutGil released;
        const std::scoped_lock driving(driving_);
        const std::scoped_lock turn(turn_);
        part.reset();
    }

    /// Waits for the call that is under way. In a callback, the object goes when drive() ends.
    void close() {
        closed_ = true;
        if (!is_calling_back()) {
            destroy(object_);
        }
    }

private:
    using Mutex = std::conditional_t<is_thread_safe<T>, std::shared_mutex, std::mutex>;
    using Turn =
        std::conditional_t<is_thread_safe<T>, std::shared_lock<Mutex>, std::scoped_lock<Mutex>>;

    /// A child of fork() shares the kernel's objects with its parent, and must leave them alone.
    [[nodiscard]] bool is_inherited() const noexcept { return getpid() != process_; }

    [[nodiscard]] bool is_calling_back() const noexcept {
        return driver_.load() == std::this_thread::get_id();
    }

    void require_open() const {
        if (closed()) {
            throw Closed{noun_};
        }
    }

    const char* noun_;
    pid_t process_ = getpid();
    std::atomic<bool> closed_ = false;
    std::atomic<std::thread::id> driver_;
    std::mutex driving_;
    Mutex turn_;
    std::unique_ptr<T> object_;
};

/// A Python method or property for a member function whose arguments need no conversion.
template <class Wrapper, class Member>
auto calling(Member member) {
    return [member](Wrapper& self) { return self.call(member); };
}

/// Adds close(), `closed` and the context manager's methods.
template <class Wrapper>
void def_closing(nb::class_<Wrapper>& type, const char* doc) {
    type.def(
            "close", [](Wrapper& self) { self.close(); }, doc)
        .def_prop_ro(
            "closed", [](const Wrapper& self) { return self.closed(); },
            "Whether close() has been called.")
        .def(
            "__enter__", [](nb::handle self) { return nb::borrow(self); },
            nb::sig("def __enter__(self) -> typing.Self"))
        .def(
            "__exit__", [](Wrapper& self, const nb::args&) { self.close(); },
            nb::sig("def __exit__(self, *exception: object) -> None"));
}

} // namespace rflush::python

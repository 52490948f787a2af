// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <rflush/common/system.hpp>

#include <mutex>

namespace rflush::client {

/// Where `get` and `erase --save` write. A regular file gets its name only once it is whole, and
/// until then any older file of that name stays. A file that cannot be replaced is written in
/// place, and emptied on failure.
class OutputFile {
public:
    /// "-" is the standard output.
    explicit OutputFile(std::string path) : path_(std::move(path)) {}

    void open();
    /// In place of open(), for the only copy of some data. No existing file is ever replaced, a
    /// filesystem in RAM is refused, and finish() makes the name durable too.
    void open_new();
    void write(Bytes data);
    void finish();
    /// Undoes what it can, and says what became of the file. It is the last call, and
    /// may come from program::on_interrupt() at any time.
    std::string abandon();

private:
    enum class Way : std::uint8_t { unopened, stream, in_place, beside, finished };

    bool open_beside(unsigned int mode);
    void create_beside();
    void finish_new();
    /// Keeps abandon() out.
    std::unique_lock<std::mutex> hold();

    std::string path_;
    std::string target_;
    std::string partial_;
    detail::Fd file_;
    std::mutex mutex_;
    Way way_ = Way::unopened;
    bool must_be_new_ = false;
    bool abandoned_ = false;
};

} // namespace rflush::client

// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "settings_file.hpp"

#include <rflush/common/text.hpp>

#include <CLI/CLI.hpp>
#include <fmt/core.h>

#include <filesystem>

namespace rflush::program {
namespace {

using detail::trimmed;

/// What is wrong with one line.
struct Mistake : std::runtime_error {
    using std::runtime_error::runtime_error;
};

bool starts_comment(std::string_view text) noexcept {
    return text.empty() || text.starts_with('#') || text.starts_with(';');
}

/// The part of a missing path, up to some space or punctuation, that names an existing file.
std::optional<std::string> existing_start_of(const std::string& path) {
    namespace fs = std::filesystem;
    std::error_code ignored;
    if (fs::exists(path, ignored)) {
        return std::nullopt;
    }
    for (std::size_t end = 1; end < path.size(); ++end) {
        const auto next = static_cast<unsigned char>(path[end]);
        std::string start = path.substr(0, end);
        if (std::isalnum(next) == 0 && next != '.' && next != '-' && next != '_' &&
            fs::exists(start, ignored) && !fs::is_directory(start, ignored)) {
            return start;
        }
    }
    return std::nullopt;
}

// A missing file is created, so a slip in its name would serve a blank one in place of the old.
std::string plain_path(std::string_view text) {
    const std::string path(trimmed(text.substr(0, std::min(text.find(" #"), text.find("\t#")))));
    for (const std::string_view sign :
         {"#", ";", "\"", "`", "\\", " //", " =", "= ", "\u2018", "\u201c", "\u00a0"}) {
        if (path.find(sign) != std::string::npos) {
            throw Mistake(fmt::format("'{}' has '{}' in it; start a comment with ' #', or put a "
                                      "name that has such a sign in plain quotes",
                                      path, sign));
        }
    }
    if (path.find_first_of("~$=") == 0 || path.ends_with(',') || path.ends_with('\'')) {
        throw Mistake(fmt::format("'{}' would be taken as it stands, with nothing expanded or "
                                  "dropped; correct it, or put it in quotes",
                                  path));
    }
    if (const auto start = existing_start_of(path)) {
        throw Mistake(fmt::format("'{}' does not exist, but '{}' does; correct the name, or put it "
                                  "in quotes",
                                  path, *start));
    }
    return path;
}

std::string value_of(std::string_view text, bool is_path) {
    if (starts_comment(text)) {
        return {};
    }
    if (text.starts_with('"') || text.starts_with('\'')) {
        const std::size_t end = text.find(text.front(), 1);
        if (end == std::string_view::npos || !starts_comment(trimmed(text.substr(end + 1)))) {
            throw Mistake("quotes must enclose the whole value");
        }
        return std::string(text.substr(1, end - 1));
    }
    return is_path ? plain_path(text)
                   : std::string(trimmed(text.substr(0, text.find_first_of("#;"))));
}

/// CLI11's own reader guesses where a line is unclear, splits values at spaces and brackets, and
/// drops a repeated key unless its lines are adjacent.
class SettingsFile : public CLI::ConfigBase {
public:
    explicit SettingsFile(const CLI::App& app) : app_(app) {}

    std::vector<CLI::ConfigItem> from_config(std::istream& input) const override {
        std::vector<CLI::ConfigItem> settings;
        std::size_t number = 0;
        for (std::string line; std::getline(input, line);) {
            ++number;
            try {
                add(settings, trimmed(detail::without_byte_order_mark(line)));
            } catch (const Mistake& mistake) {
                throw CLI::ConfigError(fmt::format("{}: line {}: {}",
                                                   app_.get_config_ptr()->as<std::string>(), number,
                                                   mistake.what()));
            }
        }
        return settings;
    }

private:
    void add(std::vector<CLI::ConfigItem>& settings, std::string_view line) const {
        if (line.find_first_of(std::string_view("\0\r", 2)) != std::string_view::npos) {
            throw Mistake("it is not plain text; save the file as UTF-8, with LF or CRLF");
        }
        if (starts_comment(line)) {
            return;
        }
        if (line.starts_with('[')) {
            throw Mistake(fmt::format("there is no section or setting '{}'",
                                      line.substr(1, line.find(']') - 1)));
        }
        const std::size_t end = std::min(line.find_first_of("=#;"), line.size());
        const std::string_view typed = trimmed(line.substr(0, end));
        std::string name = detail::lower_case(typed);
        std::ranges::replace(name, '_', '-');
        const CLI::Option* option = app_.get_option_no_throw("--" + name);
        if (option == nullptr || !option->get_configurable()) {
            throw Mistake(fmt::format("there is no setting '{}'; write 'name = value'", typed));
        }
        std::string value = option->get_expected_max() == 0 ? "true" : "";
        if (line.substr(end).starts_with('=')) {
            value = value_of(trimmed(line.substr(end + 1)), option->get_type_name() == "PATH");
        }
        if (value.empty()) {
            throw Mistake(fmt::format("no value is given for '{}'", name));
        }
        auto item = std::ranges::find(settings, name, &CLI::ConfigItem::name);
        if (item == settings.end()) {
            item = settings.emplace(item);
            item->name = name;
        }
        item->inputs.push_back(value);
    }

    const CLI::App& app_;
};

} // namespace

void add_settings_file(CLI::App& app) {
    app.set_config("--config", "", "Read more options from lines such as 'size = 4K'")
        ->type_name("FILE");
    app.config_formatter(std::make_shared<SettingsFile>(app));
}

} // namespace rflush::program

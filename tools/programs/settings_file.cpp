// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "settings_file.hpp"

#include <CLI/CLI.hpp>
#include <fmt/core.h>

#include <sstream>

namespace rflush::program {
namespace {

/// CLI11's format without its arrays, so that "[2001:db8::1]:7471" and "my log" are one value each.
class SettingsFile : public CLI::ConfigBase {
public:
    explicit SettingsFile(const CLI::App& app) : app_(app) { arrayBounds('\1', '\2'); }

    // CLI11 would silently drop a repeated key unless its lines are adjacent, so gather them.
    std::vector<CLI::ConfigItem> from_config(std::istream& input) const override {
        std::istringstream text(without_comments(input));
        std::vector<CLI::ConfigItem> settings;
        for (const CLI::ConfigItem& item : ConfigBase::from_config(text)) {
            check(item);
            const auto earlier = std::ranges::find(settings, item.name, &CLI::ConfigItem::name);
            if (earlier == settings.end()) {
                settings.push_back(item);
            } else {
                std::ranges::copy(item.inputs, std::back_inserter(earlier->inputs));
            }
        }
        return settings;
    }

private:
    // In a line with a comment, CLI11 ends the value at a closing bracket, and loses the port.
    static std::string without_comments(std::istream& input) {
        constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";
        std::string text;
        for (std::string line; std::getline(input, line);) {
            const std::size_t special = line.find_first_of("#\"'`");
            text += special != std::string::npos && line[special] == '#' ? line.substr(0, special)
                                                                         : line;
            text += '\n';
        }
        return text.substr(text.starts_with(byte_order_mark) ? byte_order_mark.size() : 0);
    }

    void check(const CLI::ConfigItem& item) const {
        const auto refuse = [&](std::string_view why, const std::string& name) {
            throw CLI::ConfigError(
                fmt::format("{}: {} '{}'", app_.get_config_ptr()->as<std::string>(), why, name));
        };
        if (!item.parents.empty()) {
            refuse("there is no section or setting", item.parents.front());
        }
        const CLI::Option* option = app_.get_option_no_throw("--" + item.name);
        if (option == nullptr || !option->get_configurable()) {
            refuse("there is no setting", item.name);
        }
        if (item.inputs.empty() || std::ranges::count(item.inputs, "") != 0) {
            refuse("no value is given for", item.name);
        }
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

// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

namespace CLI {
class App;
}

namespace rflush::program {

/// Adds --config FILE, whose lines are "long-option = value". The command line overrides them.
void add_settings_file(CLI::App& app);

} // namespace rflush::program

// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <rflush/connection.hpp>
#include <rflush/log.hpp>
#include <rflush/memory.hpp>
#include <rflush/server.hpp>

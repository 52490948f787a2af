// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <rflush/available_log.hpp>
#include <rflush/connection.hpp>
#include <rflush/follower.hpp>
#include <rflush/log.hpp>
#include <rflush/log_admin.hpp>
#include <rflush/memory.hpp>
#include <rflush/server.hpp>

// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#define NBDKIT_API_VERSION 2
#include <nbdkit-plugin.h>

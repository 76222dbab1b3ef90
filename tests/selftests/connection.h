/* SPDX-License-Identifier: MIT */
/* Private data, as the transports carry it. */
#ifndef CONNECTION_H
#define CONNECTION_H

#include "harness.h"

struct limits {
	size_t connect, accept, reject;
};

struct limits data_limits(void);
/* @got bytes are a pattern of @len, and then nothing but padding. */
void check_data(const void *bytes, size_t got, size_t len, unsigned int seed);

#endif

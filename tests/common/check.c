// SPDX-License-Identifier: MIT
/* Checks, and payloads that can be checked. */
#include "sides.h"

struct rdmanode_result result;

void fail_at(const char *file, int line, const char *why)
{
	stop(EXIT_FAILURE, text("%s:%d: %s", file, line, why));
}

static const char *number_text(long long number)
{
	const char *name = number < 0 && number > -4096 ? strerrorname_np((int)-number) : NULL;

	return name ? text("-%s", name) : text("%lld", number);
}

void check_equal(const char *file, int line, const char *what, long long got, long long wanted)
{
	if (got != wanted)
		fail_at(file, line,
			text("%.80s is %s, not %s [%s]", what, number_text(got),
			     number_text(wanted), result.text));
}

void check_text(const char *file, int line, const char *whole, const char *part)
{
	if (!strstr(whole, part))
		fail_at(file, line, text("no '%s' in '%s'", part, whole));
}

/* Never zero, so that padding cannot pass for data. */
static uint8_t pattern(size_t i, unsigned int seed)
{
	return (i + i / 251 + seed * 37UL) % 255 + 1;
}

void fill(void *bytes, size_t len, unsigned int seed)
{
	for (size_t i = 0; i < len; i++)
		((uint8_t *)bytes)[i] = pattern(i, seed);
}

bool is_filled(const void *bytes, size_t len, unsigned int seed)
{
	for (size_t i = 0; i < len; i++)
		if (((const uint8_t *)bytes)[i] != pattern(i, seed))
			return false;
	return true;
}

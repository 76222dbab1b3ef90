// SPDX-License-Identifier: MIT
#include <sys/param.h>

#include "fuzz.h"

static const uint8_t *next, *end;

void start_input(const uint8_t *bytes, size_t len)
{
	next = bytes;
	end = bytes + len;
}

bool has_input(void)
{
	return next < end;
}

uint8_t take_byte(void)
{
	return has_input() ? *next++ : 0;
}

uint32_t take_number(void)
{
	uint32_t form = take_byte(), number = 0;

	if (form < 128)
		return form % 32;
	if (form < 224)
		return (1U << form % 32) + (form - 128) / 32 - 1;
	if (form < 240)
		return -(form % 16);
	for (uint32_t i = 0; i <= form % 4; i++)
		number = number << 8 | take_byte();
	return number;
}

void garble(void *bytes, size_t len)
{
	unsigned int how = take_byte(), width = how & 1 ? sizeof(uint32_t) : 1;
	size_t offset = take_byte() * width;
	uint32_t old = 0, value = take_number();

	if (!len)
		return;
	offset = offset % len / width * width;
	width = MIN(width, len - offset);
	memcpy(&old, (char *)bytes + offset, width);
	value = how & 2 ? value : how & 4 ? old + value : old ^ value;
	memcpy((char *)bytes + offset, &value, width);
}

// SPDX-License-Identifier: MIT
/* Endpoint blobs. Most get a right checksum again, or nothing behind that check would be tried. */
#include <endian.h>
#include <sys/ioctl.h>

#include "fuzz.h"

#define MAX_RANKS 4

static void seal(struct rdmanode_endpoint *endpoint)
{
	size_t len = sizeof(*endpoint) - sizeof(uint32_t);
	uint32_t crc = ~0U;

	for (size_t i = 0; i < 8 * len; i++)
		crc = crc >> 1 ^ ((crc ^ endpoint->bytes[i / 8] >> i % 8) & 1 ? 0xedb88320 : 0);
	crc = htole32(~crc);
	memcpy(endpoint->bytes + len, &crc, sizeof(crc));
}

static int gather(int fd, const struct rdmanode_endpoint *endpoints, uint32_t count)
{
	struct rdmanode_cmd_gather args = { .count = count, .endpoints = (uintptr_t)endpoints };

	return ioctl(fd, RDMANODE_CMD_GATHER, &args);
}

void fuzz_endpoints(void)
{
	struct rdmanode_endpoint good[MAX_RANKS], given[2 * MAX_RANKS];
	uint32_t size = take_byte() % MAX_RANKS + 1;
	uint32_t count = (size + take_byte()) % (ARRAY_SIZE(given) + 1);
	int fds[MAX_RANKS];

	for (uint32_t rank = 0; rank < size; rank++) {
		struct rdmanode_cmd_endpoint args = { .rank = rank, .size = size };

		fds[rank] = blank_descriptor();
		OK(ioctl(fds[rank], RDMANODE_CMD_ENDPOINT, &args));
		good[rank] = args.endpoint;
		seal(&good[rank]);
		OK(memcmp(&good[rank], &args.endpoint, sizeof(*good)));
	}
	for (size_t i = 0; i < ARRAY_SIZE(given); i++)
		given[i] = good[i % size];
	while (has_input()) {
		unsigned int how = take_byte();
		struct rdmanode_endpoint *victim = &given[how % ARRAY_SIZE(given)];

		if (how >= 224)
			*victim = good[take_byte() % size];
		else
			garble(victim, sizeof(*victim));
		if (how < 192)
			seal(victim);
	}

	/* A gather that fails changes nothing. No handshake follows, so no address is dialled. */
	if (gather(fds[0], given, count))
		OK(gather(fds[0], good, size));
	for (uint32_t rank = 0; rank < size; rank++)
		OK(close(fds[rank]));
}

// SPDX-License-Identifier: MIT
/*
 * Both ends of the trunk are the module's own, so the traffic starts out right whatever the
 * protocols above are, and a small change to it gets far.
 */
#include <endian.h>
#include <fcntl.h>
#include <sys/param.h>

#include "../kunit/hooks.h"
#include "fuzz.h"

typedef uint8_t u8;
typedef uint32_t u32;
#define ALIGN roundup

#include "../../kmod/trunk/wire.h"

#define BUFFER_SIZE 32768
/* Enough for any exchange that ends. */
#define MAX_TURNS 100

struct buffer {
	size_t len;
	char bytes[BUFFER_SIZE] __attribute__((aligned(RN_FRAME_ALIGN)));
};

/* The end that sends each way. */
static int ends[2];
/* Buffers that were made up, and whose credits must not reach the other end. */
static unsigned int injected[2];

void open_relay(bool garbled)
{
	for (enum way way = OUT; way <= BACK; way++) {
		struct rn_hello hello = {
			.magic = htole32(RN_MAGIC),
			.oldest = htole16(RN_VERSION),
			.newest = htole16(RN_VERSION),
			.buffer_size = htole32(BUFFER_SIZE),
			.depth = htole16(16),
			.slots = htole32(64),
			.peer_timeout_ms = htole32(PATIENCE),
			.idle_timeout_ms = htole32(PATIENCE),
		};

		if (garbled)
			garble(&hello, sizeof(hello));
		ends[way] = open(way == OUT ? RN_HOOKS "/dialler" : RN_HOOKS "/acceptor", O_RDWR);
		EQUAL(write(ends[way], &hello, sizeof(hello)), sizeof(hello));
		injected[way] = 0;
	}
}

void close_relay(void)
{
	OK(close(ends[OUT]));
	OK(close(ends[BACK]));
}

static bool fetch(enum way way, struct buffer *buffer)
{
	ssize_t len = read(ends[way], buffer->bytes, sizeof(buffer->bytes));
	struct rn_buffer_head *head = (void *)buffer->bytes;
	unsigned int ours;

	if (len <= 0) {
		CHECK(!len || errno == EPIPE);
		return false;
	}
	buffer->len = len;
	ours = MIN(injected[!way], le16toh(head->credits));
	injected[!way] -= ours;
	head->credits = htole16(le16toh(head->credits) - ours);
	return true;
}

static void deliver(enum way way, const struct buffer *buffer)
{
	EQUAL(write(ends[!way], buffer->bytes, buffer->len), buffer->len);
}

void relay_all(void)
{
	static struct buffer buffer;

	for (int turn = 0, idle = 0; idle < 2 && turn < MAX_TURNS; turn++) {
		idle = fetch(turn % 2, &buffer) ? 0 : idle + 1;
		if (!idle)
			deliver(turn % 2, &buffer);
	}
}

/* Adds @frame, cut or padded with zeros to a body of @len, if it fits. */
static struct rn_frame *append(struct buffer *buffer, const struct rn_frame *frame, size_t len)
{
	struct rn_frame *added = (void *)(buffer->bytes + buffer->len);

	if (rn_frame_size(len) > sizeof(buffer->bytes) - buffer->len)
		return NULL;
	buffer->len += rn_frame_size(len);
	memset(added, 0, rn_frame_size(len));
	memcpy(added, frame, sizeof(*frame) + MIN(len, le16toh(frame->len)));
	added->len = htole16(len);
	return added;
}

static void tamper(struct buffer *out, const struct rn_frame *frame, bool bodies_only)
{
	size_t len = le16toh(frame->len);
	struct rn_frame *added;

	switch (take_byte() % 8) {
	case 1: /* lost */
		return;
	case 2:
		append(out, frame, len);
		break;
	case 3:
		len = (uint16_t)(len + take_number());
		break;
	case 4:
	case 5:
		added = append(out, frame, len);
		if (added)
			garble(added->body, len);
		return;
	case 6:
		added = append(out, frame, len);
		if (added && !bodies_only)
			garble(added, sizeof(*added));
		return;
	}
	append(out, frame, len);
}

void relay_badly(bool bodies_only)
{
	static struct buffer in, out;

	for (enum way way = OUT; way <= BACK; way++) {
		if (!fetch(way, &in))
			continue;
		out.len = sizeof(struct rn_buffer_head);
		memcpy(out.bytes, in.bytes, out.len);
		for (size_t at = out.len; at < in.len;) {
			const struct rn_frame *frame = (void *)(in.bytes + at);

			at += rn_frame_size(le16toh(frame->len));
			/* Whatever it has heard, the module sends only whole frames. */
			CHECK(at <= in.len);
			tamper(&out, frame, bodies_only);
		}
		deliver(way, &out);
	}
}

void inject_frame(void)
{
	static struct buffer buffer;
	unsigned int how = take_byte(), type = take_byte();
	struct rn_frame head = { .slot = htole32(how / 8 % 4),
				 .type = type % 16,
				 .flags = type / 16 };
	size_t len = take_byte() % 64;
	struct rn_frame *frame;

	buffer.len = sizeof(struct rn_buffer_head);
	memset(buffer.bytes, 0, buffer.len);
	frame = append(&buffer, &head, len);
	for (unsigned int i = 0; i < how / 2 % 4; i++)
		garble(frame->body, len);
	if (how >= 224)
		garble(buffer.bytes, buffer.len);
	if (how >= 248)
		buffer.len -= take_byte() % buffer.len;
	injected[how % 2]++;
	deliver(how % 2, &buffer);
}

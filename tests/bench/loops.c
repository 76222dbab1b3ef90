// SPDX-License-Identifier: MIT
/* The timed loops and their payloads, the same for us and for the peers. */
#include "bench.h"

#define LAST (1U << 31)
#define WARM_UPS(size) ((size) > 4096 ? 2U : 20U)

/* A payload is its number and then zeros, but for a copy of that number at its end. */
void stamp(void *payload, size_t size, uint32_t number, bool last)
{
	number |= last ? LAST : 0;
	memcpy(payload, &number, sizeof(number));
	memcpy((char *)payload + size - sizeof(number), &number, sizeof(number));
}

bool is_last(const void *payload)
{
	uint32_t head;

	memcpy(&head, payload, sizeof(head));
	return head & LAST;
}

/* Returns whether it is the last. */
bool check_stamp(const void *payload, size_t size, uint32_t number)
{
	static const char zeros[MAX_SIZE];
	uint32_t head, tail;

	memcpy(&head, payload, sizeof(head));
	memcpy(&tail, (const char *)payload + size - sizeof(tail), sizeof(tail));
	CHECK(head == tail && (head & ~LAST) == number &&
	      !memcmp((const char *)payload + sizeof(head), zeros, size - 2 * sizeof(head)));
	return head & LAST;
}

static char payload[MAX_SIZE];

double time_round_trips(const struct pipe *pipe, size_t size)
{
	uint32_t number;
	bool last = false;

	for (number = 0; !last; number++) {
		const void *got;

		if (number == WARM_UPS(size))
			start_clock();
		if (at_a) {
			stamp(payload, size, number, number > WARM_UPS(size) && has_run(RUN_US));
			pipe->send(payload, size);
		}
		got = pipe->receive(size);
		last = check_stamp(got, size, number);
		if (!at_a)
			pipe->send(got, size);
	}
	return stop_clock(number - WARM_UPS(size));
}

/* The clock stops when the receiver has checked the last message. */
double time_messages(const struct pipe *pipe, size_t size)
{
	uint32_t number;
	bool last = false;

	meet();
	start_clock();
	for (number = 0; !last; number++) {
		if (at_a) {
			last = (number % 64 == 63 || size > 4096) && has_run(RUN_US);
			stamp(payload, size, number, last);
			pipe->send(payload, size);
		} else {
			last = check_stamp(pipe->receive(size), size, number);
		}
	}
	meet();
	return 1e6 / stop_clock(number);
}

// SPDX-License-Identifier: MIT
/* rdmanode serve, rdmanode ping */
#include <unistd.h>

#include "tool.h"

static bool welcome(struct peer *peer, const struct rdmanode_result *request)
{
	return !rdmanode_accept(peer->object, request->data, request->len, 0);
}

/* Writes records, and keeps those that the client has no room for. */
static bool echo(struct peer *peer, const char *records, size_t len)
{
	ssize_t sent = len ? write(rdmanode_fd(peer->object), records, len) : 0;
	char *unsent = NULL;

	if (sent < 0 && errno != EAGAIN)
		return false;
	peer->unsent_len = len - (sent < 0 ? 0 : sent);
	if (peer->unsent_len) {
		unsent = malloc(peer->unsent_len);
		if (!unsent)
			return false;
		memcpy(unsent, records + len - peer->unsent_len, peer->unsent_len);
	}
	free(peer->unsent);
	peer->unsent = unsent;
	if (peer->shut && !unsent)
		rdmanode_shutdown(peer->object, 0);
	return true;
}

/* A message is read as the very record that sends it, and events come only after the last. */
static bool pump(struct peer *peer)
{
	static uint64_t buffer[RDMANODE_RECORD_SIZE(RDMANODE_MAX_MESSAGE) / sizeof(uint64_t)];
	struct rdmanode_event event;
	const void *at = buffer;
	size_t left, messages = 0;
	ssize_t len;

	if (peer->unsent)
		return echo(peer, peer->unsent, peer->unsent_len);
	len = read(rdmanode_fd(peer->object), buffer, sizeof(buffer));
	if (len <= 0)
		return len && errno == EAGAIN;

	for (left = len; rdmanode_unpack(peer->object, &event, &at, &left) > 0;) {
		if (event.type == RDMANODE_END)
			return false;
		if (event.type == RDMANODE_MESSAGE)
			messages = len - left;
		peer->shut |= event.type == RDMANODE_SHUTDOWN;
	}
	return echo(peer, (const char *)buffer, messages);
}

int run_serve(const struct args *args)
{
	struct rdmanode_result result;
	struct rdmanode_options options = { .max_message = RDMANODE_MAX_MESSAGE,
					    .result = &result };
	struct loop loop = { .taken = welcome, .ready = pump, .timeout_ms = args->timeout_ms };

	if (rdmanode_serve(&loop.source, args->words[0], &options))
		return fail_to("serve", args->words[0], &result);
	line_begin("serving");
	put_text("name", args->words[0]);
	line_end();
	return run_loop(&loop);
}

struct times {
	double min, max, sum;
};

static int round_trips(struct rdmanode *channel, const struct args *args, struct times *times)
{
	static uint8_t out[RDMANODE_MAX_MESSAGE], in[RDMANODE_MAX_MESSAGE];

	for (uint64_t n = 0; n < args->count; n++) {
		double start, took;
		ssize_t len;

		for (size_t i = 0; i < args->size; i++)
			out[i] = n * 131 + i + (i >> 8);
		start = now_us();
		len = rdmanode_send(channel, out, args->size, args->timeout_ms);
		len = len ?: rdmanode_recv(channel, in, sizeof(in), args->timeout_ms);
		took = now_us() - start;
		if (len < 0)
			return fail_on(channel, (int)len);
		if ((size_t)len != args->size || memcmp(in, out, len) != 0)
			return fail("answer %llu differs from its message",
				    (unsigned long long)n + 1);

		times->sum += took;
		times->min = n && times->min < took ? times->min : took;
		times->max = times->max > took ? times->max : took;
	}
	return EXIT_SUCCESS;
}

int run_ping(const struct args *args)
{
	struct rdmanode_result result;
	struct rdmanode_options options = {
		.max_message = args->size > RDMANODE_DEFAULT_MESSAGE ? args->size : 0,
		.result = &result,
	};
	double start = now_us(), open_us;
	struct rdmanode *channel;
	struct times times = {};

	if (rdmanode_open(&channel, args->words[0], args->words[1], &options, args->timeout_ms))
		return fail_to("open", args->words[1], &result);
	open_us = now_us() - start;
	if (round_trips(channel, args, &times))
		return EXIT_FAILURE;
	rdmanode_shutdown(channel, 0);
	rdmanode_close(channel);

	line_begin("ping");
	put_addr("peer", &result.status.peer);
	put_number("count", args->count);
	put_number("size", args->size);
	put_decimal("open_us", open_us);
	put_decimal("min_us", times.min);
	put_decimal("mean_us", times.sum / (double)args->count);
	put_decimal("max_us", times.max);
	line_end();
	return EXIT_SUCCESS;
}

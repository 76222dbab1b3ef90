// SPDX-License-Identifier: MIT
/* rdmanode serve, rdmanode ping */
#include "tool.h"

static void welcome(struct rdmanode *request, const struct rdmanode_event *event)
{
	count_request(request);
	if (rdmanode_accept(request, event->data, event->len, 0))
		drop(request, 0);
}

static int echo(struct rdmanode *channel, const struct rdmanode_event *message)
{
	int err = rdmanode_send(channel, message->data, message->len, 0);

	/* An answer must never just go missing. */
	if (err && err != -EAGAIN)
		drop(channel, 0);
	return err;
}

/* However a client goes, that is its own affair. */
static void part(struct rdmanode *object, const struct rdmanode_event *end)
{
	drop(object, 0);
}

int run_serve(const struct args *args)
{
	static const struct rdmanode_handlers handlers = { .request = welcome,
							   .message = echo,
							   .disconnected = part };
	struct rdmanode_result result;
	struct rdmanode_options options = { .max_message = RDMANODE_MAX_MESSAGE,
					    .result = &result };
	struct serving serving = { .args = args };

	if (rdmanode_serve(&serving.source, args->words[0], &options))
		return fail_to("serve", args->words[0], &result);
	line_begin("serving");
	put_text("name", args->words[0]);
	line_end();
	return keep_serving(&serving, &handlers);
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

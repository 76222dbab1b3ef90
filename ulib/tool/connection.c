// SPDX-License-Identifier: MIT
/* rdmanode listen, rdmanode connect */
#include "tool.h"

#define ACCEPT_TIMEOUT_MS 15000
#define DISCONNECT_TIMEOUT_MS 1000

static size_t data_len(const struct args *args)
{
	return args->data ? strlen(args->data) : 0;
}

static void print_peer(const char *event, const struct rdmanode_result *result)
{
	size_t len = result->len;

	/* The transport's zeros cannot be told from the sender's. */
	while (result->padded && len && !result->data[len - 1])
		len--;
	line_begin(event);
	put_addr("peer", &result->status.peer);
	put_bytes("data", result->data, len);
	put_number("length", len);
	put_text("padded", result->padded ? "yes" : "no");
	line_end();
}

static bool answer(struct peer *peer, const struct rdmanode_result *request)
{
	const struct args *args = peer->loop->args;
	int err;

	print_peer("request", request);
	if (args->reject)
		err = rdmanode_reject(peer->object, args->data, data_len(args));
	else
		err = rdmanode_accept(peer->object, args->data, data_len(args), ACCEPT_TIMEOUT_MS);
	if (err)
		peer->loop->status = fail_on(peer->object, err);
	/* That would fail for every peer. */
	if (err == -EMSGSIZE)
		exit(EXIT_FAILURE);
	return !err;
}

static bool follow(struct peer *peer)
{
	uint64_t buffer[RDMANODE_EVENT_SIZE / sizeof(uint64_t)];
	struct rdmanode_event event;

	if (rdmanode_next(peer->object, &event, buffer, sizeof(buffer), 0) ||
	    event.type != RDMANODE_END)
		return true;
	if (event.error && event.error != -ENOTCONN)
		peer->loop->status = fail_on(peer->object, event.error);
	return false;
}

int run_listen(const struct args *args)
{
	struct rdmanode_result result;
	struct rdmanode_options options = { .result = &result };
	struct loop loop = {
		.taken = answer,
		.ready = follow,
		.args = args,
		.limit = args->count,
		.timeout_ms = args->timeout_ms,
	};

	if (rdmanode_listen(&loop.source, args->words[0], &options))
		return fail_to("listen on", args->words[0], &result);
	line_begin("listening");
	put_addr("address", &result.local);
	line_end();
	return run_loop(&loop);
}

int run_connect(const struct args *args)
{
	struct rdmanode_result result;
	struct rdmanode_options options = {
		.data = args->data,
		.data_len = data_len(args),
		.result = &result,
	};
	struct rdmanode *connection;
	int err = rdmanode_connect(&connection, args->words[0], &options, args->timeout_ms);

	if (!err || err == -ECONNABORTED)
		print_peer(err ? "rejected" : "accepted", &result);
	if (err)
		return fail_to("connect to", args->words[0], &result);
	/* The connection was made, whatever the peer makes of its end. */
	rdmanode_shutdown(connection, DISCONNECT_TIMEOUT_MS);
	rdmanode_close(connection);
	return EXIT_SUCCESS;
}

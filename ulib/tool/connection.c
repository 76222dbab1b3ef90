// SPDX-License-Identifier: MIT
/* rdmanode listen, rdmanode connect */
#include "tool.h"

#define ACCEPT_TIMEOUT_MS 15000
#define DISCONNECT_TIMEOUT_MS 1000

static size_t data_len(const struct args *args)
{
	return args->data ? strlen(args->data) : 0;
}

static void print_peer(const char *event, const struct rdmanode_addr *peer, const uint8_t *data,
		       size_t len, bool padded)
{
	/* The transport's zeros cannot be told from the sender's. */
	while (padded && len && !data[len - 1])
		len--;
	line_begin(event);
	put_addr("peer", peer);
	put_bytes("data", data, len);
	put_number("length", len);
	put_text("padded", padded ? "yes" : "no");
	line_end();
}

static void answer(struct rdmanode *request, const struct rdmanode_event *event)
{
	const struct args *args = serving_of(request)->args;
	int err;

	count_request(request);
	print_peer("request", &event->report->status.peer, event->data, event->len,
		   event->report->flags & RDMANODE_REPORT_PADDED);
	if (args->reject)
		err = rdmanode_reject(request, args->data, data_len(args));
	else
		err = rdmanode_accept(request, args->data, data_len(args), ACCEPT_TIMEOUT_MS);
	if (err)
		drop(request, err);
	/* That would fail for every peer. */
	if (err == -EMSGSIZE)
		exit(EXIT_FAILURE);
}

static void part(struct rdmanode *object, const struct rdmanode_event *end)
{
	drop(object, end->error == -ENOTCONN ? 0 : end->error);
}

int run_listen(const struct args *args)
{
	static const struct rdmanode_handlers handlers = { .request = answer,
							   .disconnected = part };
	struct rdmanode_result result;
	struct rdmanode_options options = { .result = &result };
	struct serving serving = { .args = args };

	if (rdmanode_listen(&serving.source, args->words[0], &options))
		return fail_to("listen on", args->words[0], &result);
	line_begin("listening");
	put_addr("address", &result.local);
	line_end();
	return keep_serving(&serving, &handlers);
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
		print_peer(err ? "rejected" : "accepted", &result.status.peer, result.data,
			   result.len, result.padded);
	if (err)
		return fail_to("connect to", args->words[0], &result);
	/* The connection was made, whatever the peer makes of its end. */
	rdmanode_shutdown(connection, DISCONNECT_TIMEOUT_MS);
	rdmanode_close(connection);
	return EXIT_SUCCESS;
}

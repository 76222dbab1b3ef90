// SPDX-License-Identifier: MIT
/*
 * A control server on the library's loop: it answers each message in capitals, for up to 500
 * clients, and disconnects one that says "quit".
 *
 *   callbacks NAME [PEERS]
 */
#include <ctype.h>
#include <errno.h>
#include <rdmanode.h>
#include <stdio.h>
#include <string.h>

#define MAX_MESSAGE 4096

static void connected(struct rdmanode *client, const struct rdmanode_event *event)
{
	char text[RDMANODE_ADDR_TEXT];
	struct rdmanode_info info;

	if (!rdmanode_info(client, &info))
		printf("%s has come\n", rdmanode_addr_text(&info.peer, text));
}

/* While a client has no room for the answer, -EAGAIN has the loop keep its message for later. */
static int message(struct rdmanode *client, const struct rdmanode_event *event)
{
	const unsigned char *text = event->data;
	unsigned char answer[MAX_MESSAGE];

	if (event->len == 4 && !memcmp(text, "quit", 4))
		return rdmanode_shutdown(client, 5000);
	for (size_t i = 0; i < event->len; i++)
		answer[i] = toupper(text[i]);
	return rdmanode_send(client, answer, event->len, 0);
}

static void disconnected(struct rdmanode *client, const struct rdmanode_event *event)
{
	struct rdmanode_result why;
	struct rdmanode_info info;

	if (!rdmanode_info(client, &info))
		printf("gone after %llu messages: %s\n", info.received_messages,
		       event->error ? rdmanode_explain(client, event->error, &why) : "cleanly");
	rdmanode_close(client);
}

int main(int argc, char **argv)
{
	static const struct rdmanode_handlers handlers = {
		.connected = connected,
		.message = message,
		.disconnected = disconnected,
	};
	struct rdmanode_result result;
	struct rdmanode_options options = {
		.max_message = MAX_MESSAGE,
		.window = RDMANODE_WINDOW(64, MAX_MESSAGE),
		.max_clients = 500,
		.peers = argc > 2 ? argv[2] : NULL,
		.result = &result,
	};
	struct rdmanode_loop *loop;
	struct rdmanode *server;
	int err;

	if (argc < 2) {
		fputs("usage: callbacks NAME [PEERS]\n", stderr);
		return 2;
	}
	if (rdmanode_serve(&server, argv[1], &options)) {
		fprintf(stderr, "callbacks: %s\n", result.text);
		return 1;
	}
	setlinebuf(stdout);
	puts("serving");
	err = rdmanode_loop(&loop, 0) ?: rdmanode_watch(loop, server, &handlers, NULL);
	while (err >= 0 || err == -EINTR)
		err = rdmanode_loop_run(loop, RDMANODE_FOREVER);
	fprintf(stderr, "callbacks: %s\n", rdmanode_explain(NULL, err, &result));
	return 1;
}

// SPDX-License-Identifier: MIT
/* rdmanode cat. A thread for each direction suits every kind of stdin and stdout. */
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

#include "tool.h"

#define OPEN_TIMEOUT_MS 15000
#define CHUNK (256 << 10)

/* A failure closes nothing cleanly, so the peer learns that the stream was cut short. */
static void check(struct rdmanode *channel, int fd, short events)
{
	int err = -errno;

	if (err == -EAGAIN)
		poll(&(struct pollfd){ .fd = fd, .events = events }, 1, -1);
	else if (err != -EINTR && fd == rdmanode_fd(channel))
		exit(fail_on(channel, err == -EPIPE ? rdmanode_shutdown(channel, 0) ?: err : err));
	else if (err != -EINTR)
		exit(fail("cannot %s: %s", events == POLLIN ? "read stdin" : "write stdout",
			  strerror(-err)));
}

static void copy(struct rdmanode *channel, int from, int to)
{
	char chunk[CHUNK];

	for (ssize_t len; (len = read(from, chunk, sizeof(chunk)));) {
		if (len < 0)
			check(channel, from, POLLIN);
		for (ssize_t done = 0; len > done;) {
			ssize_t step = write(to, chunk + done, len - done);

			if (step < 0)
				check(channel, to, POLLOUT);
			else
				done += step;
		}
	}
}

static void *send_input(void *channel)
{
	copy(channel, STDIN_FILENO, rdmanode_fd(channel));
	rdmanode_shutdown(channel, 0);
	return NULL;
}

static int meet_peer(struct rdmanode **channel, const struct args *args)
{
	struct rdmanode_result result;
	struct rdmanode_options options = { .max_clients = 1, .result = &result };
	const char *name = args->words[!args->listen];
	struct rdmanode *server;
	int err;

	if (!args->listen) {
		err = rdmanode_open(channel, args->words[0], name, &options,
				    args->timeout_ms ?: OPEN_TIMEOUT_MS);
		return err ? fail_to("open", name, &result) : EXIT_SUCCESS;
	}
	err = rdmanode_serve(&server, name, &options);
	err = err ?: rdmanode_take(channel, server, &options, args->timeout_ms ?: RDMANODE_FOREVER);
	if (err)
		return fail_to("serve", name, &result);
	rdmanode_close(server);
	err = rdmanode_accept(*channel, NULL, 0, 0);
	return err ? fail_on(*channel, err) : EXIT_SUCCESS;
}

int run_cat(const struct args *args)
{
	struct rdmanode *channel = NULL;
	pthread_t sender;
	int ret;

	/* Or the stream itself would get that number. */
	if (fcntl(STDIN_FILENO, F_GETFD) < 0 || fcntl(STDOUT_FILENO, F_GETFD) < 0)
		return fail("stdin or stdout is closed");
	ret = meet_peer(&channel, args);
	if (ret)
		return ret;
	signal(SIGPIPE, SIG_IGN);
	ret = rdmanode_stream(channel);
	if (ret < 0)
		return fail_on(channel, ret);
	ret = pthread_create(&sender, NULL, send_input, channel);
	if (ret)
		return fail("cannot start a thread: %s", strerror(ret));

	copy(channel, rdmanode_fd(channel), STDOUT_FILENO);
	/* Whoever reads it may be what stdin is waiting for. */
	if (close(STDOUT_FILENO))
		check(channel, STDOUT_FILENO, POLLOUT);
	while (poll(&(struct pollfd){ .fd = rdmanode_fd(channel) }, 1, -1) < 0)
		;
	ret = rdmanode_shutdown(channel, 0);
	return ret ? fail_on(channel, ret) : EXIT_SUCCESS;
}

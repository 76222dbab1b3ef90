// SPDX-License-Identifier: MIT
/*
 * A client with an io_uring of its own: it sends its words in one write, shuts down by a command
 * on the ring, and prints the answers.
 *
 *   ring HOST NAME WORD...
 */
#include <liburing.h>
#include <rdmanode.h>
#include <stdio.h>
#include <string.h>

enum job {
	READING,
	WRITING,
	SHUTTING
};

static struct io_uring ring;
static struct rdmanode *channel;
static uint64_t inbox[RDMANODE_RECORD_SIZE(RDMANODE_DEFAULT_MESSAGE) / sizeof(uint64_t)];
static char outbox[RDMANODE_DEFAULT_MESSAGE];
static size_t packed, written;

static void start(enum job job)
{
	static struct rdmanode_cmd_timed shutdown = { .timeout_ms = 10000 };
	struct io_uring_sqe *sqe = io_uring_get_sqe(&ring);
	int fd = rdmanode_fd(channel);

	if (job == READING)
		io_uring_prep_read(sqe, fd, inbox, sizeof(inbox), 0);
	else if (job == WRITING)
		io_uring_prep_write(sqe, fd, outbox + written, packed - written, 0);
	else
		rdmanode_prep_command(sqe, fd, RDMANODE_CMD_SHUTDOWN, &shutdown);
	io_uring_sqe_set_data64(sqe, job);
}

/* Returns 1 until the end, and then its error. */
static int handle(size_t len)
{
	struct rdmanode_event event;
	const void *at = inbox;

	while (rdmanode_unpack(channel, &event, &at, &len) > 0) {
		if (event.type == RDMANODE_END)
			return event.error;
		if (event.type == RDMANODE_ESTABLISHED)
			start(WRITING);
		if (event.type != RDMANODE_MESSAGE)
			continue;
		for (const char *byte = event.data; event.len--; byte++)
			putchar(*byte >= ' ' && *byte <= '~' ? *byte : '?');
		putchar('\n');
	}
	start(READING);
	return 1;
}

/* A write or a command that fails is followed by the end, which says why. */
static int step(void)
{
	struct io_uring_cqe *cqe;
	int ret = io_uring_submit(&ring);
	enum job job;

	ret = ret < 0 ? ret : io_uring_wait_cqe(&ring, &cqe);
	if (ret)
		return ret;
	job = io_uring_cqe_get_data64(cqe);
	ret = cqe->res;
	io_uring_cqe_seen(&ring, cqe);
	if (ret < 0)
		return ret == -EPIPE ? 1 : ret;
	if (job == WRITING) {
		written += ret;
		start(written < packed ? WRITING : SHUTTING);
	}
	return job == READING ? handle(ret) : 1;
}

int main(int argc, char **argv)
{
	struct rdmanode_result result;
	struct rdmanode_options options = { .flags = RDMANODE_NONBLOCK, .result = &result };
	ssize_t ret = 0;

	for (int i = 3; i < argc && ret >= 0; i++, packed += ret)
		ret = rdmanode_pack(outbox + packed, sizeof(outbox) - packed,
				    (struct rdmanode_record){ .len = strlen(argv[i]) }, argv[i]);
	if (argc < 4 || ret < 0) {
		fputs("usage: ring HOST NAME WORD..., up to 64 KiB in all\n", stderr);
		return 2;
	}
	if (rdmanode_open(&channel, argv[1], argv[2], &options, 10000)) {
		fprintf(stderr, "ring: %s\n", result.text);
		return 1;
	}
	ret = io_uring_queue_init(4, &ring, 0);
	if (!ret)
		start(READING);
	for (ret = ret ?: 1; ret > 0;)
		ret = step();
	if (ret)
		fprintf(stderr, "ring: %s\n", rdmanode_explain(channel, (int)ret, &result));
	return !!ret;
}

// SPDX-License-Identifier: MIT
/* Opening a channel, and messages on channels and meshes. */
#include <poll.h>
#include <sys/uio.h>
#include <unistd.h>

#include "internal.h"

/* Up to this length, a copy and write() cost less than writev(). */
#define SHORT_MESSAGE 256

int rn_check_terms(const struct rdmanode_options *options)
{
	if (options->max_message <= RDMANODE_MAX_MESSAGE && options->window <= RDMANODE_MAX_WINDOW)
		return 0;
	return rn_fail(options->result, -ERANGE, "a message has at most %u bytes, and a window %u",
		       RDMANODE_MAX_MESSAGE, RDMANODE_MAX_WINDOW);
}

static int open_at(struct rdmanode **channel, const struct rdmanode_addr *host, void *context,
		   const struct rdmanode_options *options, int timeout_ms)
{
	struct rdmanode_cmd_open *args = context;
	int err = rn_create(channel, RDMANODE_CHANNEL, options);

	if (err)
		return err;
	args->flags |= (*channel)->nonblocking ? (*channel)->more : 0;
	args->host = *host;
	args->timeout_ms = timeout_ms;
	return rn_command(*channel, RDMANODE_CMD_OPEN, args);
}

int rdmanode_open(struct rdmanode **channel, const char *host, const char *name,
		  const struct rdmanode_options *options, int timeout_ms)
{
	struct rdmanode_cmd_open args = {};
	struct rn_addresses found;
	int err;

	*channel = NULL;
	options = rn_options(options);
	args.flags = options->flags & RDMANODE_REQUIRE_UID ? RDMANODE_OPEN_UID : 0;
	args.flags |= options->flags & RDMANODE_TAKE_DIRECT ? RDMANODE_ALLOW_DIRECT : 0;
	args.uid = options->uid;
	args.max_message = options->max_message;
	args.window = options->window;
	args.data = (uintptr_t)options->data;
	args.data_len = rn_len32(options->data_len);
	err = rn_check_terms(options) ?: rn_name(&args.name, name, options->result);
	err = err ?: rn_lookup(&found, host, RN_HOST, options->result);
	err = err   ?:
		      rn_reach(channel, &found, open_at, &args, RDMANODE_ESTABLISHED, options,
			       timeout_ms);
	return rn_finish(channel, err, options);
}

static int write_message(int fd, struct rdmanode_record head, const void *data)
{
	char record[RDMANODE_RECORD_SIZE(SHORT_MESSAGE)];
	struct iovec parts[] = { { &head, sizeof(head) }, { (void *)data, head.len } };
	ssize_t size = rdmanode_pack(record, sizeof(record), head, data);

	size = size < 0 ? writev(fd, parts, 2) : write(fd, record, sizeof(head) + head.len);
	return size < 0 ? -errno : 0;
}

int rdmanode_send_to(struct rdmanode *mesh, uint32_t rank, const void *data, size_t len,
		     int timeout_ms)
{
	struct rdmanode_record head = { .len = len, .rank = rank };
	struct rn_deadline deadline = {};
	int err, why;

	if (len > RDMANODE_MAX_MESSAGE)
		return -EMSGSIZE;
	while ((err = write_message(mesh->fd, head, data)) == -EAGAIN) {
		if (!deadline.timeout_ms)
			deadline = rn_deadline(timeout_ms);
		err = rn_poll(mesh, POLLOUT, &deadline);
		if (err < 0)
			return err;
	}
	if (err != -EPIPE)
		return err;
	why = rn_why_ended(mesh);
	return why < 0 ? why : err;
}

int rdmanode_send(struct rdmanode *channel, const void *data, size_t len, int timeout_ms)
{
	return channel->kind == RDMANODE_CHANNEL ?
		       rdmanode_send_to(channel, 0, data, len, timeout_ms) :
		       -EBADFD;
}

ssize_t rdmanode_recv_from(struct rdmanode *mesh, uint32_t *rank, void *buffer, size_t size,
			   int timeout_ms)
{
	/* One rank's leaving is no news to a reader of any rank. */
	uint32_t last = *rank == RDMANODE_ANY_RANK ? 0 : RDMANODE_TYPE(RDMANODE_SHUTDOWN);
	struct rdmanode_cmd_wait wait = {
		.timeout_ms = timeout_ms,
		.types = RDMANODE_TYPE(RDMANODE_MESSAGE) | last,
		.keep = RDMANODE_TYPE(RDMANODE_END) | last,
		.rank = *rank,
		.size = rn_len32(size),
		.body = (uintptr_t)buffer,
	};
	int err = rn_wait(mesh, &wait);

	if (err)
		return err;
	if (wait.record.type == RDMANODE_END)
		return rn_why_ended(mesh) ?: -ESHUTDOWN;
	*rank = wait.record.rank;
	return wait.record.type == RDMANODE_MESSAGE ? (ssize_t)wait.record.len : -ESHUTDOWN;
}

ssize_t rdmanode_recv(struct rdmanode *channel, void *buffer, size_t size, int timeout_ms)
{
	uint32_t rank = 0;

	if (channel->kind != RDMANODE_CHANNEL)
		return -EBADFD;
	return rdmanode_recv_from(channel, &rank, buffer, size, timeout_ms);
}

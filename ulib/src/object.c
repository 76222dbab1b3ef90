// SPDX-License-Identifier: MIT
/* What every object has: a descriptor, commands on it, and deadlines. */
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

#include "internal.h"

#define DEVICE "/dev/rdmanode"
/* For a disconnect that nobody waits for. */
#define DISCONNECT_TIMEOUT_MS 10000

const struct rdmanode_options *rn_options(const struct rdmanode_options *options)
{
	static const struct rdmanode_options defaults;

	if (!options)
		return &defaults;
	rn_clear_result(options->result);
	return options;
}

/* The object itself counts as one of its children, so that threads need no lock. */
static void let_go(struct rdmanode *object)
{
	if (!object || __atomic_sub_fetch(&object->children, 1, __ATOMIC_ACQ_REL))
		return;
	rn_mesh_free(object->mesh);
	free(object);
}

static void close_object(struct rn_handle *handle)
{
	struct rdmanode *object = (struct rdmanode *)handle;

	rn_watch_end(object);
	/* The QP first, so that the peer cannot write once it has heard of the end. */
	rn_connection_stop(object);
	if (object->fd >= 0)
		close(object->fd);
	rn_connection_free(object);
	rn_devices_put(object->devices);
	let_go(object->parent);
	__atomic_store_n(&object->closed, true, __ATOMIC_RELEASE);
	let_go(object);
}

void rdmanode_close(void *object)
{
	struct rn_handle *handle = object;

	if (handle)
		handle->close(handle);
}

uint64_t rdmanode_user(const void *object)
{
	return ((const struct rn_handle *)object)->user;
}

void rdmanode_set_user(void *object, uint64_t user)
{
	((struct rn_handle *)object)->user = user;
}

/* Takes over @fd, even if it fails. */
int rn_wrap(struct rdmanode **object, int fd, enum rdmanode_kind kind,
	    const struct rdmanode_options *options)
{
	*object = calloc(1, sizeof(**object));
	if (!*object) {
		if (fd >= 0)
			close(fd);
		return -ENOMEM;
	}
	(*object)->handle = (struct rn_handle){ close_object, options->user };
	(*object)->fd = fd;
	(*object)->kind = kind;
	(*object)->children = 1;
	(*object)->takes_consumers = options->flags & RDMANODE_TAKE_CONSUMERS;
	(*object)->nonblocking = options->flags & RDMANODE_NONBLOCK;
	(*object)->more = options->flags & RDMANODE_MORE ? RDMANODE_CMD_MORE : 0;
	return options->node ? rn_devices_share(&(*object)->devices, &options->node->devices) : 0;
}

/* ENOENT and EACCES would be taken for a server's answer. */
static int open_device(void)
{
	int fd = open(DEVICE, O_RDWR | O_CLOEXEC | O_NONBLOCK);
	struct rdmanode_cmd_query query = {};

	if (fd < 0 && (errno == ENOENT || errno == ENODEV || errno == ENXIO))
		return -ENOPKG;
	if (fd < 0)
		return errno == EACCES ? -EPERM : -errno;
	if (!ioctl(fd, RDMANODE_CMD_QUERY, &query) && query.abi_version == RDMANODE_ABI_VERSION)
		return fd;
	close(fd);
	return -ENOTTY;
}

int rn_check_options(const struct rdmanode_options *options)
{
	uint64_t reserved = 0;

	if (options->flags >= 2 * RDMANODE_LAZY)
		return rn_fail(options->result, -EINVAL, "unknown flags %#x", options->flags);
	for (size_t i = 0; i < sizeof(options->reserved) / sizeof(*options->reserved); i++)
		reserved |= options->reserved[i];
	return reserved ? rn_fail(options->result, -EINVAL, "reserved options must be zero") : 0;
}

int rn_create(struct rdmanode **object, enum rdmanode_kind kind,
	      const struct rdmanode_options *options)
{
	int fd = rn_check_options(options);

	if (fd)
		return fd;
	if (options->node)
		fd = rn_command(options->node, RDMANODE_CMD_CLONE,
				&(struct rdmanode_cmd_plain){ .flags = RDMANODE_FD_NONBLOCK });
	else
		fd = open_device();
	return fd < 0 ? fd : rn_wrap(object, fd, kind, options);
}

int rdmanode_node(struct rdmanode **node)
{
	const struct rdmanode_options *options = rn_options(NULL);
	int err;

	*node = NULL;
	err = rn_create(node, RDMANODE_BLANK, options);
	/* Now, so that threads can share the node without ever writing to it. */
	return rn_finish(node, err ?: rn_devices_share(NULL, &(*node)->devices), options);
}

/* The way out of every call that makes an object: a failure is explained and leaves none. */
int rn_finish(struct rdmanode **object, int err, const struct rdmanode_options *options)
{
	if (!err)
		return 0;
	if (options->result && !options->result->text[0])
		rdmanode_explain(*object ?: options->node, err, options->result);
	rdmanode_close(*object);
	*object = NULL;
	return err;
}

/* The error that ended the object, 0 for a clean end, or 1 if it has not ended. */
int rn_why_ended(struct rdmanode *object)
{
	struct rdmanode_cmd_status status = {};

	if (ioctl(object->fd, RDMANODE_CMD_STATUS, &status) || !status.ended)
		return 1;
	rn_connection_stop(object);
	return object->failure ?: -status.status.error;
}

int rn_command(struct rdmanode *object, unsigned long command, void *args)
{
	int ret = ioctl(object->fd, command, args), why;

	if (ret >= 0)
		return ret;
	if (errno != EPIPE)
		return -errno;
	why = rn_why_ended(object);
	return why < 0 ? why : -EPIPE;
}

int rn_name(struct rdmanode_name *name, const char *text, struct rdmanode_result *result)
{
	size_t len = text ? strlen(text) : 0;

	if (!len)
		return rn_fail(result, -EINVAL, "the name is empty");
	if (len > sizeof(name->text))
		return rn_fail(result, -ENAMETOOLONG, "the name has %zu bytes; the limit is %zu",
			       len, sizeof(name->text));
	name->len = len;
	memcpy(name->text, text, len);
	return 0;
}

int64_t rn_now_ms(void)
{
	struct timespec now;

	/* Coarse, like the kernel's timeouts, and never a system call. */
	clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
	return now.tv_sec * 1000LL + now.tv_nsec / 1000000;
}

struct rn_deadline rn_deadline(int timeout_ms)
{
	return (struct rn_deadline){ timeout_ms, timeout_ms > 0 ? rn_now_ms() : 0 };
}

int rn_left(const struct rn_deadline *deadline)
{
	int64_t spent;

	if (deadline->timeout_ms <= 0)
		return deadline->timeout_ms;
	spent = rn_now_ms() - deadline->start_ms;
	return spent < deadline->timeout_ms ? deadline->timeout_ms - (int)spent : 0;
}

int rn_poll(struct rdmanode *object, short events, const struct rn_deadline *deadline)
{
	struct pollfd fd = { .fd = object->fd, .events = events };
	int left = rn_left(deadline), ready = left ? poll(&fd, 1, left) : 0;

	if (ready < 0)
		return -errno;
	if (!ready)
		return deadline->timeout_ms ? -ETIMEDOUT : -EAGAIN;
	return fd.revents;
}

int rdmanode_fd(const struct rdmanode *object)
{
	return object->fd;
}

struct rdmanode *rdmanode_parent(const struct rdmanode *object)
{
	struct rdmanode *parent = object->parent;

	return parent && !__atomic_load_n(&parent->closed, __ATOMIC_ACQUIRE) ? parent : NULL;
}

int rdmanode_info(struct rdmanode *object, struct rdmanode_info *info)
{
	struct rdmanode_cmd_info args = {};
	int err = rn_command(object, RDMANODE_CMD_INFO, &args);

	*info = args.info;
	return err;
}

int rdmanode_flush(struct rdmanode *object)
{
	return rn_command(object, RDMANODE_CMD_FLUSH, &(struct rdmanode_cmd_plain){});
}

int rdmanode_shutdown(struct rdmanode *object, int timeout_ms)
{
	bool connection = object->kind == RDMANODE_CONNECTION;
	int unwaited_ms = connection ? DISCONNECT_TIMEOUT_MS : RDMANODE_FOREVER;
	struct rdmanode_cmd_timed args = { .timeout_ms = timeout_ms ?: unwaited_ms };
	int err = rn_command(object, RDMANODE_CMD_SHUTDOWN, &args);

	if (!err) {
		rn_connection_stop(object);
		if (timeout_ms && !object->nonblocking)
			err = rn_await(object, RDMANODE_END, NULL);
	}
	/* The peer was first. */
	return err == -EPIPE || (connection && err == -ENOTCONN) ? 0 : err;
}

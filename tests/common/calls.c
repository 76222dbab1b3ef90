// SPDX-License-Identifier: MIT
/* Every operation on a descriptor. A new command gets a line here, and a step in plots.c. */
#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/uio.h>

#include "stage.h"

#define DATA_LEN 8
#define MANY 6
#define LONG_MESSAGE 9000

struct pattern {
	const char *name;
	unsigned int number;
	int traits;
	const void *args;
};

#define COMMAND(name, traits, type, ...)                                          \
	{                                                                         \
#name, RDMANODE_CMD_##name, traits, &(struct rdmanode_cmd_##type) \
		{                                                                 \
			__VA_ARGS__                                               \
		}                                                                 \
	}
#define OTHER(name, traits, ...)                                    \
	{                                                           \
#name, DO_##name, traits, &(struct rdmanode_record) \
		{                                                   \
			__VA_ARGS__                                 \
		}                                                   \
	}

void *scratch(void)
{
	static char *pages;

	if (!pages) {
		pages = mmap(NULL, 2UL * SCRATCH_SIZE, PROT_READ | PROT_WRITE,
			     MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
		OK(mprotect(pages + SCRATCH_SIZE, SCRATCH_SIZE, PROT_NONE));
	}
	return pages;
}

/* A CM refuses a number that it has seen of late. */
static uint32_t fresh_qp_num(void)
{
	static uint32_t last;

	last = last ?: now_ms() << 8;
	return 0x800000 | (++last & 0x3fffff) | at_a << 22;
}

static bool pick(struct call *call, const struct stage *stage, enum actor actor, size_t index,
		 unsigned int number)
{
	uint32_t qp_num = stage->connects ? fresh_qp_num() : 0, rank = actor == ASKER;
	static const struct rdmanode_subnet everyone;
	static const uint32_t both[] = { 1, 0 };
	uint64_t data = (uintptr_t)scratch();
	/* clang-format off */
	const struct pattern patterns[] = {
		COMMAND(QUERY, PASSIVE, query),
		COMMAND(STATUS, PASSIVE, status),
		COMMAND(INFO, PASSIVE, info),
		COMMAND(LIMITS, PASSIVE, limits, .local = parse_address(self)),
		COMMAND(FLUSH, PASSIVE, plain),
		COMMAND(CLONE, PASSIVE | GIVES, plain),
		COMMAND(LIST, PASSIVE, list, .count = 8, .entries = data),
		COMMAND(WAIT, 0, wait, .types = RDMANODE_ALL_TYPES, .rank = RDMANODE_NO_RANK,
			.size = SCRATCH_SIZE, .body = data),
		COMMAND(LISTEN, ONCE, listen, .local = parse_address(self)),
		COMMAND(SERVE, ONCE, serve, .flags = RDMANODE_ALLOW_DIRECT, .name = stage->name,
			.nr_peers = 1, .peers = (uintptr_t)&everyone),
		COMMAND(TAKE, GIVES, plain, .flags = RDMANODE_FD_NONBLOCK),
		COMMAND(RESOLVE, ONCE, resolve, .flags = RDMANODE_RESOLVE_ADDRESS,
			.timeout_ms = PATIENCE, .peer = stage->listening),
		COMMAND(ROUTE, ONCE, timed, .timeout_ms = PATIENCE),
		COMMAND(DIRECT, GIVES, direct, .flags = RDMANODE_FD_NONBLOCK),
		COMMAND(CONNECT, ONCE, offer, .timeout_ms = PATIENCE, .qp_num = qp_num,
			.data_len = DATA_LEN, .data = data),
		COMMAND(READY, ONCE, plain),
		COMMAND(OPEN, ONCE, open, .flags = RDMANODE_ALLOW_DIRECT, .timeout_ms = PATIENCE,
			.data_len = DATA_LEN, .data = data, .host = stage->host, .name = stage->name),
		COMMAND(TERMS, 0, terms, .window = RDMANODE_DEFAULT_WINDOW / 2),
		COMMAND(STREAM, 0, plain),
		COMMAND(ACCEPT, ONCE, offer, .timeout_ms = PATIENCE, .qp_num = qp_num,
			.data_len = DATA_LEN, .data = data),
		COMMAND(REJECT, ONCE, offer, .data_len = DATA_LEN, .data = data),
		COMMAND(SHUTDOWN, 0, timed, .timeout_ms = PATIENCE),
		COMMAND(ENDPOINT, ONCE, endpoint, .rank = rank, .size = 2),
		COMMAND(GATHER, ONCE, gather, .count = 2, .endpoints = (uintptr_t)stage->endpoints),
		COMMAND(HANDSHAKE, ONCE, timed, .timeout_ms = PATIENCE),
		COMMAND(JOIN, ONCE, join, .timeout_ms = PATIENCE, .rank = rank, .size = 2,
			.secret = (uintptr_t)"secret", .secret_len = 6, .root = stage->host,
			.job = stage->name),
		COMMAND(BARRIER, 0, timed, .timeout_ms = PATIENCE),
		COMMAND(COLLECT, 0, collect, .timeout_ms = PATIENCE, .from = RDMANODE_NO_RANK,
			.len = DATA_LEN, .data = data),
		COMMAND(SUBMESH, GIVES, submesh, .timeout_ms = PATIENCE, .count = 2,
			.ranks = (uintptr_t)both),
		COMMAND(PAIR, GIVES, pair, .timeout_ms = PATIENCE, .qp_num = fresh_qp_num(),
			.data_len = DATA_LEN, .data = data, .rank = !rank),
		COMMAND(MEMBER, PASSIVE, member, .rank = RDMANODE_NO_RANK),
		COMMAND(LEAVE, ONCE, plain),
		OTHER(READ, 0),
		OTHER(WRITE, 0, .len = DATA_LEN),
		OTHER(WRITE_MANY, 0, .len = DATA_LEN),
		OTHER(LONG_WRITE, 0, .len = LONG_MESSAGE, .flags = RDMANODE_RECORD_RECEIPT),
		OTHER(POLL, PASSIVE),
		OTHER(CLOSE, 0),
		OTHER(CLOSE_OTHERS, 0),
	};
	/* clang-format on */

	for (size_t i = 0; i < ARRAY_SIZE(patterns); i++) {
		const struct pattern *from = &patterns[i];

		if (number ? from->number != number : i != index)
			continue;
		*call = (struct call){ from->name, from->number, from->traits, .actor = actor };
		CHECK(_IOC_SIZE(from->number) <= sizeof(call->args));
		memcpy(&call->args, from->args,
		       _IOC_SIZE(from->number) ?: sizeof(struct rdmanode_record));
		return true;
	}
	return false;
}

bool nth_call(struct call *call, const struct stage *stage, enum actor actor, size_t index)
{
	return pick(call, stage, actor, index, 0);
}

struct call call_of(const struct stage *stage, const struct step *step)
{
	struct call call;

	CHECK(pick(&call, stage, step->actor, 0, step->call));
	call.args.flags |= step->flags;
	return call;
}

bool gave_descriptor(const struct call *call, int ret)
{
	bool opens_new = call->number == RDMANODE_CMD_OPEN && call->args.flags & RDMANODE_OPEN_NEW;

	return ret >= 0 && (call->traits & GIVES || opens_new);
}

static int complete(struct io_uring *ring)
{
	struct io_uring_cqe *cqe;
	int res;

	EQUAL(io_uring_submit(ring), 1);
	do
		res = io_uring_wait_cqe(ring, &cqe);
	while (res == -EINTR);
	OK(res);
	res = cqe->res;
	io_uring_cqe_seen(ring, cqe);
	return res;
}

static int or_errno(ssize_t ret)
{
	return ret < 0 ? -errno : ret;
}

static int transfer(int fd, bool writes, const struct iovec *parts, int count,
		    struct io_uring *ring)
{
	struct io_uring_sqe *sqe;

	if (!ring)
		return or_errno((writes ? pwritev2 : preadv2)(fd, parts, count, -1, RWF_NOWAIT));
	sqe = io_uring_get_sqe(ring);
	io_uring_prep_rw(writes ? IORING_OP_WRITEV : IORING_OP_READV, sqe, fd, parts, count, 0);
	sqe->rw_flags = RWF_NOWAIT;
	return complete(ring);
}

/* The number stays in use, so that a racing call meets EBADF and never another file. */
static void retire(int fd)
{
	int nothing = open("/", O_PATH);

	EQUAL(dup2(nothing, fd), fd);
	close(nothing);
}

int make_call(const struct stage *stage, struct call *call, struct io_uring *ring)
{
	struct rdmanode_record *head = &call->args.head;
	struct iovec parts[2 * MANY] = { { scratch(), SCRATCH_SIZE } };
	int fd = stage->fds[call->actor];

	switch (call->number) {
	case DO_READ:
		return transfer(fd, false, parts, 1, ring);
	case DO_WRITE:
	case DO_LONG_WRITE:
	case DO_WRITE_MANY:
		for (size_t i = 0; i < ARRAY_SIZE(parts); i += 2) {
			parts[i] = (struct iovec){ head, sizeof(*head) };
			parts[i + 1] = (struct iovec){ scratch(), head->len };
		}
		return transfer(fd, true, parts, call->number == DO_WRITE_MANY ? 2 * MANY : 2,
				ring);
	case DO_POLL:
		return or_errno(poll(&(struct pollfd){ fd, POLLIN | POLLOUT, 0 }, 1, 0));
	case DO_CLOSE:
	case DO_CLOSE_OTHERS:
		for (enum actor actor = 0; actor < ACTORS; actor++)
			if (stage->fds[actor] >= 0 &&
			    (actor == call->actor) == (call->number == DO_CLOSE))
				retire(stage->fds[actor]);
		return 0;
	}
	if (!ring)
		return or_errno(ioctl(fd, call->number, &call->args));
	rdmanode_prep_command(io_uring_get_sqe(ring), fd, call->number, &call->args);
	return complete(ring);
}

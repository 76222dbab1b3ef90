// SPDX-License-Identifier: MIT
/* Completions on the library's CQ, and the operations that wait for theirs. */
#include <endian.h>
#include <poll.h>
#include <stdlib.h>

#include "flow.h"

#define BATCH 16

_Static_assert(sizeof(struct ibv_wc) <= sizeof(((struct rdmanode_completion *)0)->wc), "it fits");

static int errno_of(enum ibv_wc_status status)
{
	switch (status) {
	case IBV_WC_SUCCESS:
		return 0;
	case IBV_WC_REM_ACCESS_ERR:
		return -EACCES;
	case IBV_WC_RETRY_EXC_ERR:
		return -EHOSTDOWN;
	case IBV_WC_RNR_RETRY_EXC_ERR:
		return -ENOMSG;
	case IBV_WC_LOC_LEN_ERR:
		return -EOVERFLOW;
	case IBV_WC_WR_FLUSH_ERR:
		return -ENOTCONN;
	default:
		return -EIO;
	}
}

struct rdmanode_completion rdmanode_completion_of(const struct ibv_wc *wc)
{
	struct rdmanode_completion completion = { .tag = wc->wr_id, .error = errno_of(wc->status) };

	memcpy(completion.wc, wc, sizeof(*wc));
	if (completion.error)
		return completion;
	completion.len = wc->byte_len;
	if (wc->opcode & IBV_WC_RECV && wc->wc_flags & IBV_WC_WITH_IMM) {
		completion.flags = RDMANODE_IMMEDIATE;
		completion.immediate = be32toh(wc->imm_data);
	}
	return completion;
}

static int poll_cq(struct rn_connection *connection, struct rdmanode_completion *to, size_t count)
{
	struct ibv_wc wcs[BATCH];
	int got = ibv_poll_cq(connection->cq, count < BATCH ? (int)count : BATCH, wcs);

	for (int i = 0; i < got; i++) {
		to[i] = rdmanode_completion_of(&wcs[i]);
		/* Those of a shared receive queue were never counted. */
		connection->posted -= connection->posted > 0;
	}
	return got < 0 ? -EIO : got;
}

/* Afterwards, the next completion makes the channel's descriptor readable, and nothing else. */
static int arm(struct rn_connection *connection)
{
	struct ibv_cq *cq;
	void *context;

	/* Being armed once, it has one event at most. */
	if (connection->armed && ibv_get_cq_event(connection->channel, &cq, &context))
		return 0;
	if (connection->armed)
		ibv_ack_cq_events(cq, 1);
	connection->armed = true;
	return -ibv_req_notify_cq(connection->cq, 0);
}

/* Returns at least one completion. The end of the connection stops the QP, which brings them all. */
static int await_any(struct rdmanode *object, struct rdmanode_completion *to, size_t count,
		     const struct rn_deadline *deadline)
{
	struct rn_connection *connection = object->connection;

	for (;;) {
		struct pollfd fds[] = { { .fd = connection->channel->fd, .events = POLLIN },
					{ .fd = object->fd } };
		int got = poll_cq(connection, to, count), left;
		bool flushing;

		got = got ?: arm(connection) ?: poll_cq(connection, to, count);
		if (got)
			return got;
		if (connection->stopped &&
		    (!connection->posted || !rn_left(&connection->flushed))) {
			got = rn_why_ended(object);
			return got < 0 ? got : -ENOTCONN;
		}

		left = rn_left(deadline);
		flushing = connection->stopped &&
			   (left < 0 || left > rn_left(&connection->flushed));
		got = poll(fds, connection->stopped ? 1 : 2,
			   flushing ? rn_left(&connection->flushed) : left);
		if (got < 0)
			return -errno;
		if (!got && !flushing)
			return deadline->timeout_ms ? -ETIMEDOUT : -EAGAIN;
		if (fds[1].revents)
			rn_connection_stop(object);
	}
}

static bool has_own_cq(const struct rdmanode *object)
{
	return object->connection && object->connection->cq;
}

int rdmanode_completion_fd(const struct rdmanode *connection)
{
	return has_own_cq(connection) ? connection->connection->channel->fd : -EBADFD;
}

/* Room for a batch of completions, before they are polled. */
static int make_room(struct rn_connection *connection)
{
	size_t kept = connection->early_end - connection->early_first, size = 2 * kept + BATCH;
	struct rdmanode_completion *early;

	if (!kept) {
		connection->early_first = 0;
		connection->early_end = 0;
	}
	if (connection->early_end + BATCH <= connection->early_size)
		return 0;
	early = calloc(size, sizeof(*early));
	if (!early)
		return -ENOMEM;
	if (kept)
		memcpy(early, connection->early + connection->early_first, kept * sizeof(*early));
	free(connection->early);
	connection->early = early;
	connection->early_first = 0;
	connection->early_end = kept;
	connection->early_size = size;
	return 0;
}

static int gather(struct rdmanode *object, const struct rn_deadline *deadline)
{
	struct rn_connection *connection = object->connection;
	struct rdmanode_completion done[BATCH];
	int got = make_room(connection) ?: await_any(object, done, BATCH, deadline);

	for (int i = 0; i < got; i++)
		if (!connection->flow || !rn_flow_absorb(object, &done[i]))
			connection->early[connection->early_end++] = done[i];
	return got < 0 ? got : 0;
}

/* Waits for any completion, and keeps those that are the caller's for rdmanode_complete(). */
int rn_set_aside(struct rdmanode *object, const struct rn_deadline *deadline)
{
	int err = gather(object, deadline);

	/* The descriptor will not show them again. */
	if (!err)
		rn_watch_note(object, RN_COMPLETED);
	return err;
}

int rdmanode_complete(struct rdmanode *connection, struct rdmanode_completion *completions,
		      size_t count, int timeout_ms)
{
	struct rn_deadline deadline = rn_deadline(timeout_ms);
	struct rn_connection *verbs = connection->connection;
	int got = 0;

	if (!has_own_cq(connection) || !count)
		return count ? -EBADFD : -EINVAL;
	while (!got && verbs->early_first == verbs->early_end)
		got = gather(connection, &deadline);
	while (got >= 0 && (size_t)got < count && verbs->early_first < verbs->early_end)
		completions[got++] = verbs->early[verbs->early_first++];
	return got;
}

/* The tag of awaited work is the address of its place in @done. */
static void pick(struct rn_connection *connection, struct rdmanode_completion *done, size_t count)
{
	struct rdmanode_completion *end = connection->early + connection->early_end;
	size_t kept = connection->early_end - connection->early_first;
	struct rdmanode_completion *to = end - (kept < BATCH ? kept : BATCH);

	/* Only the latest batch can have any. */
	for (struct rdmanode_completion *at = to; at < end; at++) {
		uint64_t index = (at->tag - (uintptr_t)done) / sizeof(*done);

		if (index < count && at->tag == (uintptr_t)&done[index])
			done[index] = *at;
		else
			*to++ = *at;
	}
	connection->early_end = to - connection->early;
}

/* Only a producer or a consumer can count on room to come. */
int rn_post_patiently(struct rdmanode *object, const struct rdmanode_work *work,
		      const struct rn_deadline *deadline)
{
	int ret = 0;

	while (!ret) {
		ret = rdmanode_post(object, work, 1);
		if (ret == -EAGAIN && object->connection->flow && deadline->timeout_ms)
			ret = rn_set_aside(object, deadline);
	}
	if (ret > 0)
		return 0;
	return ret != -EBADFD && object->connection->stopped ? -ENOTCONN : ret;
}

/* Waits for done[@index]. Its siblings on the same connection are filled in on the way. */
static int await_work(struct rdmanode *connection, struct rdmanode_completion *done, size_t count,
		      size_t index, struct rn_deadline deadline)
{
	struct rn_connection *verbs = connection->connection;
	int cause = 0;

	while (done[index].error == -EINPROGRESS) {
		int err = rn_set_aside(connection, &deadline);

		if (!err)
			pick(verbs, done, count);
		if (!err || err == -EINTR)
			continue;
		if (cause || (verbs->stopped && !rn_left(&verbs->flushed)))
			return cause ?: err;
		/* Only once the QP has given the work back are its buffers the caller's again. */
		cause = err == -EAGAIN ? -ETIMEDOUT : err;
		deadline = rn_deadline(RDMANODE_FOREVER);
		rn_connection_stop(connection);
	}
	return done[index].error == -ENOTCONN && cause ? cause : done[index].error;
}

int rdmanode_run_all(struct rdmanode *const *connections, const struct rdmanode_work *work,
		     struct rdmanode_completion *completions, size_t count, int timeout_ms)
{
	struct rn_deadline deadline = rn_deadline(timeout_ms);
	int first = 0;

	for (size_t i = 0; i < count; i++) {
		struct rdmanode_work mine = work[i];
		int err = first ? -ECANCELED : has_own_cq(connections[i]) ? 0 : -EBADFD;

		mine.tag = (uintptr_t)&completions[i];
		err = err ?: rn_post_patiently(connections[i], &mine, &deadline);
		completions[i] = (struct rdmanode_completion){ .error = err ?: -EINPROGRESS };
		first = first ?: err;
	}
	for (size_t i = 0; i < count; i++) {
		completions[i].error = await_work(connections[i], completions, count, i, deadline);
		completions[i].tag = work[i].tag;
		first = first ?: completions[i].error;
	}
	return first;
}

int rdmanode_run(struct rdmanode *connection, const struct rdmanode_work *work,
		 struct rdmanode_completion *completion, int timeout_ms)
{
	struct rdmanode_completion done;

	return rdmanode_run_all(&connection, work, completion ?: &done, 1, timeout_ms);
}

static int transfer(struct rdmanode *connection, struct rdmanode_work work,
		    struct rdmanode_buffer buffer, int timeout_ms)
{
	work.buffers = &buffer;
	work.count = buffer.len ? 1 : 0;
	return rdmanode_run(connection, &work, NULL, timeout_ms);
}

int rdmanode_rdma_write(struct rdmanode *connection, struct rdmanode_remote to,
			const struct rdmanode_region *region, const void *from, size_t len,
			unsigned int flags, int timeout_ms)
{
	struct rdmanode_work work = { .op = RDMANODE_WRITE,
				      .flags = flags & ~RDMANODE_FLUSH,
				      .remote = to };
	struct rn_deadline deadline = rn_deadline(timeout_ms);
	int err = transfer(connection, work, (struct rdmanode_buffer){ region, from, len },
			   timeout_ms);

	if (err || !(flags & RDMANODE_FLUSH))
		return err;
	work.op = RDMANODE_FLUSH_WRITES;
	work.flags = 0;
	return rdmanode_run(connection, &work, NULL, rn_left(&deadline));
}

int rdmanode_rdma_read(struct rdmanode *connection, struct rdmanode_remote from,
		       const struct rdmanode_region *region, void *to, size_t len, int timeout_ms)
{
	struct rdmanode_work work = { .op = RDMANODE_READ, .remote = from };

	return transfer(connection, work, (struct rdmanode_buffer){ region, to, len }, timeout_ms);
}

int rdmanode_reply_to(struct rdmanode *connection, const struct rdmanode_completion *received,
		      void *header)
{
	struct rn_connection *verbs = connection->connection;
	struct ibv_ah *ah;
	struct ibv_wc wc;

	if (!verbs || !verbs->datagram || received->error)
		return -EBADFD;
	memcpy(&wc, received->wc, sizeof(wc));
	ah = ibv_create_ah_from_wc(verbs->pd, &wc, header, verbs->port);
	if (!ah)
		return rn_verbs_errno();
	if (verbs->ah)
		ibv_destroy_ah(verbs->ah);
	verbs->ah = ah;
	verbs->peer_qp = wc.src_qp;
	return 0;
}

// SPDX-License-Identifier: MIT
/* Work on a connection's QP that the caller waits for. */
#include <poll.h>

#include "verbs.h"

static int completion_errno(const struct ibv_wc *wc)
{
	switch (wc->status) {
	case IBV_WC_SUCCESS:
		return 0;
	case IBV_WC_REM_ACCESS_ERR:
		return -EACCES;
	case IBV_WC_RETRY_EXC_ERR:
		return -EHOSTDOWN;
	case IBV_WC_WR_FLUSH_ERR:
		return -ENOTCONN;
	default:
		return -EIO;
	}
}

/* Sleeps until a completion may have come. Returns why the QP must be stopped, or 0. */
static int sleep_on(struct rdmanode *object, const struct rn_deadline *deadline)
{
	struct rn_connection *connection = object->connection;
	struct pollfd fds[] = { { .fd = connection->completions->fd, .events = POLLIN },
				{ .fd = object->fd } };
	struct ibv_cq *cq;
	void *context;
	int ready;

	/* A stopped QP flushes its work, and only then is the buffer the caller's again. */
	ready = connection->stopped ? poll(fds, 1, -1) : poll(fds, 2, rn_left(deadline));
	if (!ready)
		return -ETIMEDOUT;
	if (fds[0].revents && !ibv_get_cq_event(connection->completions, &cq, &context))
		ibv_ack_cq_events(cq, 1);
	else if (fds[1].revents)
		return rn_why_ended(object) ?: -EPIPE;
	return 0;
}

static int complete(struct rdmanode *object, int timeout_ms)
{
	struct rn_deadline deadline = rn_deadline(timeout_ms);
	struct ibv_cq *cq = object->connection->send_cq;
	struct ibv_wc wc;
	int cause = 0, got;

	for (bool armed = false; !(got = ibv_poll_cq(cq, 1, &wc)); armed = !armed) {
		int err = armed ? sleep_on(object, &deadline) : -ibv_req_notify_cq(cq, 0);

		if (err && !armed)
			return err;
		if (err) {
			cause = err;
			rn_connection_stop(object);
		}
	}
	if (got < 0)
		return -EIO;
	return wc.status == IBV_WC_WR_FLUSH_ERR && cause ? cause : completion_errno(&wc);
}

int rdmanode_rdma_write(struct rdmanode *connection, struct rdmanode_remote to,
			const struct rdmanode_region *region, const void *from, size_t len,
			unsigned int flags, int timeout_ms)
{
	struct ibv_sge sge = { .addr = (uintptr_t)from, .length = len, .lkey = region->mr->lkey };
	struct rdmanode_remote local = rdmanode_remote(region);
	struct ibv_qp *qp = rdmanode_qp(connection);
	struct ibv_send_wr *bad, wr = {
		.sg_list = &sge,
		.num_sge = len ? 1 : 0,
		.opcode = IBV_WR_RDMA_WRITE,
		.send_flags = IBV_SEND_SIGNALED,
		.wr.rdma = { .remote_addr = to.address, .rkey = to.key },
	};

	if (!qp)
		return -EBADFD;
	if (flags || region->mr->pd != qp->pd)
		return -EINVAL;
	if (len > to.len || len > INT32_MAX ||
	    rdmanode_remote_range(&local, local, sge.addr - local.address, len))
		return -ERANGE;
	if (connection->connection->stopped)
		return -ENOTCONN;
	return -ibv_post_send(qp, &wr, &bad) ?: complete(connection, timeout_ms);
}

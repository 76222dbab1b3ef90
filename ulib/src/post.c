// SPDX-License-Identifier: MIT
/* Checks operations, and posts them to a connection's QP. */
#include <endian.h>

#include "flow.h"

#define BATCH 16

/* Of receives, or of all else. */
struct batch {
	size_t count;
	struct ibv_send_wr sends[BATCH];
	struct ibv_recv_wr receives[BATCH];
	struct ibv_sge sges[BATCH][RDMANODE_MAX_BUFFERS];
};

/* Returns the total length. */
static int64_t make_sges(const struct rn_connection *connection, const struct rdmanode_work *work,
			 struct ibv_sge *sges)
{
	int64_t total = 0;

	if (work->count > connection->max_buffers || work->count > RDMANODE_MAX_BUFFERS)
		return -E2BIG;
	for (size_t i = 0; i < work->count; i++) {
		const struct rdmanode_buffer *buffer = &work->buffers[i];
		struct rdmanode_remote whole;

		if (!buffer->region || buffer->region->mr->pd != connection->pd)
			return -EINVAL;
		whole = rdmanode_remote(buffer->region);
		/* Some devices take a length of 0 for 2 GiB. */
		if (!buffer->len || buffer->len > INT32_MAX ||
		    rdmanode_remote_range(&whole, whole, (uintptr_t)buffer->address - whole.address,
					  buffer->len))
			return -ERANGE;
		sges[i] = (struct ibv_sge){ whole.address, buffer->len, buffer->region->mr->lkey };
		total += (int64_t)buffer->len;
	}
	return total > INT32_MAX ? -ERANGE : total;
}

static int check_atomic(struct rn_connection *connection, const struct rdmanode_work *work,
			int64_t len)
{
	struct ibv_device_attr device;

	if (!connection->has_atomics && !ibv_query_device(connection->pd->context, &device))
		connection->has_atomics = device.atomic_cap != IBV_ATOMIC_NONE;
	if (!connection->has_atomics)
		return -EOPNOTSUPP;
	return len != sizeof(uint64_t) || work->remote.address % sizeof(uint64_t) ? -EINVAL : 0;
}

static int check(struct rn_connection *connection, const struct rdmanode_work *work, int64_t len)
{
	static const unsigned int flags[RDMANODE_FETCH_ADD + 1] = {
		[RDMANODE_SEND] = RDMANODE_IMMEDIATE,
		[RDMANODE_WRITE] = RDMANODE_IMMEDIATE,
	};

	if ((unsigned int)work->op > RDMANODE_FETCH_ADD || work->flags & ~flags[work->op] ||
	    (work->op == RDMANODE_FLUSH_WRITES && len))
		return -EINVAL;
	if (work->op == RDMANODE_RECV)
		return connection->qp->srq ? -EBADFD : 0;
	/* iWARP has no immediates, and READs into one buffer only. */
	if (rn_is_iwarp(connection->pd->context) &&
	    (work->flags & RDMANODE_IMMEDIATE || (work->op == RDMANODE_READ && work->count > 1)))
		return -EOPNOTSUPP;
	if (connection->qp->qp_type == IBV_QPT_UD)
		return work->op != RDMANODE_SEND ? -EOPNOTSUPP : connection->ah ? 0 : -EDESTADDRREQ;
	if (work->op != RDMANODE_SEND && (uint64_t)len > work->remote.len)
		return -ERANGE;
	return work->op >= RDMANODE_COMPARE_SWAP ? check_atomic(connection, work, len) : 0;
}

static void describe(struct ibv_send_wr *wr, const struct rn_connection *connection,
		     const struct rdmanode_work *work)
{
	bool immediate = work->flags & RDMANODE_IMMEDIATE;

	wr->imm_data = htobe32(work->immediate);
	if (work->op == RDMANODE_SEND) {
		wr->opcode = immediate ? IBV_WR_SEND_WITH_IMM : IBV_WR_SEND;
		wr->wr.ud.ah = connection->ah;
		wr->wr.ud.remote_qpn = connection->peer_qp;
		wr->wr.ud.remote_qkey = connection->qkey;
	} else if (work->op >= RDMANODE_COMPARE_SWAP) {
		bool swap = work->op == RDMANODE_COMPARE_SWAP;

		wr->opcode = swap ? IBV_WR_ATOMIC_CMP_AND_SWP : IBV_WR_ATOMIC_FETCH_AND_ADD;
		wr->wr.atomic.remote_addr = work->remote.address;
		wr->wr.atomic.rkey = work->remote.key;
		wr->wr.atomic.compare_add = swap ? work->compare : work->operand;
		wr->wr.atomic.swap = work->operand;
	} else {
		/* A flush is an empty READ: it needs no access, and is answered after the WRITEs. */
		wr->opcode = work->op != RDMANODE_WRITE ? IBV_WR_RDMA_READ :
			     immediate			? IBV_WR_RDMA_WRITE_WITH_IMM :
							  IBV_WR_RDMA_WRITE;
		wr->wr.rdma.remote_addr = work->remote.address;
		wr->wr.rdma.rkey = work->remote.key;
	}
}

static int add(struct batch *batch, struct rn_connection *connection,
	       const struct rdmanode_work *work)
{
	struct ibv_recv_wr *receive = &batch->receives[batch->count];
	struct ibv_send_wr *send = &batch->sends[batch->count];
	struct ibv_sge *sges = batch->sges[batch->count];
	int64_t len = make_sges(connection, work, sges);
	int err = len < 0 ? (int)len : check(connection, work, len);

	if (err)
		return err;
	if (work->op == RDMANODE_RECV) {
		*receive = (struct ibv_recv_wr){ work->tag, NULL, sges, (int)work->count };
		if (batch->count)
			receive[-1].next = receive;
	} else {
		*send = (struct ibv_send_wr){ .wr_id = work->tag,
					      .sg_list = sges,
					      .num_sge = (int)work->count,
					      .send_flags = IBV_SEND_SIGNALED };
		describe(send, connection, work);
		/* siw takes a READ's length from the first entry, even if the list is empty. */
		if (!work->count && send->opcode == IBV_WR_RDMA_READ &&
		    rn_is_iwarp(connection->pd->context)) {
			sges[0] = (struct ibv_sge){};
			send->num_sge = 1;
		}
		if (batch->count)
			send[-1].next = send;
	}
	batch->count++;
	return 0;
}

/* Leaves in batch->count how many operations the QP took. */
static int ring(struct batch *batch, struct ibv_qp *qp, bool receives)
{
	struct ibv_recv_wr *receive = batch->receives;
	struct ibv_send_wr *send = batch->sends;
	int err = receives ? ibv_post_recv(qp, receive, &receive) : ibv_post_send(qp, send, &send);

	if (!err)
		return 0;
	batch->count = receives ? receive - batch->receives : send - batch->sends;
	/* Providers disagree on the sign, and rxe on the number too. */
	err = err < 0 ? -err : err;
	return err == ENOMEM || err == ENOSPC ? -EAGAIN : -err;
}

/* The software devices free a place in the QP at once, so only this keeps the CQ from overflowing. */
static size_t room_in_cq(const struct rn_connection *verbs)
{
	return verbs->cq ? (size_t)verbs->cq->cqe - verbs->posted : SIZE_MAX;
}

int rn_post(struct rn_connection *verbs, const struct rdmanode_work *work, size_t count)
{
	struct batch batch;
	size_t done = 0;
	int err = 0;

	if (verbs->stopped)
		return -ENOTCONN;
	if (count > room_in_cq(verbs)) {
		count = room_in_cq(verbs);
		if (!count)
			return -EAGAIN;
	}
	while (!err && done < count && done < INT32_MAX - BATCH) {
		bool receives = work[done].op == RDMANODE_RECV;
		struct ibv_qp *qp = receives && verbs->twin ? rdmanode_qp(verbs->twin) : verbs->qp;

		batch.count = 0;
		while (!err && batch.count < BATCH && done + batch.count < count &&
		       (work[done + batch.count].op == RDMANODE_RECV) == receives)
			err = add(&batch, verbs, &work[done + batch.count]);
		if (batch.count)
			err = ring(&batch, qp, receives) ?: err;
		done += batch.count;
	}
	verbs->posted += done;
	return done ? (int)done : err;
}

int rdmanode_post(struct rdmanode *connection, const struct rdmanode_work *work, size_t count)
{
	struct rn_connection *verbs = connection->connection;

	if (!verbs || !verbs->qp)
		return -EBADFD;
	return verbs->flow ? rn_flow_post(connection, work, count) : rn_post(verbs, work, count);
}

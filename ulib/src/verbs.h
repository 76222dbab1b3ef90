/* SPDX-License-Identifier: MIT */
/* The verbs side of a connection. */
#ifndef RN_VERBS_H
#define RN_VERBS_H

#include <infiniband/verbs.h>
#include <rdma/ib_user_verbs.h>

#include "internal.h"

struct rn_connection {
	struct rdmanode_verbs given;
	struct ibv_pd *pd;
	struct ibv_qp *qp;
	/* The library's own, for what the caller gave no CQ for. */
	struct ibv_comp_channel *channel;
	struct ibv_cq *cq;
	uint32_t max_buffers;
	struct rn_flow *flow; /* of a producer or a consumer */
	struct rn_pairing *pairing; /* of a connection to a rank */
	struct rdmanode *twin; /* the far end of one to this very rank, which takes its receives */
	enum rdmanode_record_type heard; /* the last event, short of the end */
	bool batched; /* the caller acts on it */
	bool stopped;
	struct rn_deadline flushed; /* by when a stopped QP has given back all that it will */

	/* From the last event. The steps wait here until there is a QP. */
	uint32_t device;
	uint32_t port;
	bool datagram;
	uint32_t nr_steps;
	struct ib_uverbs_qp_attr steps[RDMANODE_MAX_QP_STEPS];
	struct ib_uverbs_qp_attr last_step;

	/* Where a datagram connection sends. */
	struct ibv_ah *ah;
	uint32_t peer_qp;
	uint32_t qkey;

	/* Unless the caller takes each step itself, what the connect is to say. */
	bool stepwise;
	struct rn_deadline deadline;
	size_t data_len;
	uint8_t data[UINT8_MAX];

	/* Work that is posted, and completions that were polled while waiting for another. */
	size_t posted;
	struct rdmanode_completion *early;
	size_t early_first, early_end, early_size;
	bool armed;
	bool has_atomics;
};

struct rdmanode_region {
	struct rn_handle handle;
	struct ibv_mr *mr;
	uint64_t address;
	bool own;
};

static inline bool rn_has_own_cq(const struct rdmanode *object)
{
	return object->connection && object->connection->cq;
}

/* How many completions have been set aside. */
static inline size_t rn_kept(const struct rn_connection *connection)
{
	return connection->early_end - connection->early_first;
}

/* device.c */
int rn_devices_pd(struct rn_devices *devices, uint32_t index, struct ibv_pd **pd);
struct ibv_pd *rn_devices_give_up(struct rn_devices *devices, struct ibv_pd *pd);

/* post.c, run.c and complete.c */
int rn_post(struct rn_connection *connection, const struct rdmanode_work *work, size_t count);
int rn_post_patiently(struct rdmanode *object, const struct rdmanode_work *work,
		      const struct rn_deadline *deadline);
int rn_set_aside(struct rdmanode *object, const struct rn_deadline *deadline);

/* connection.c */
int rn_connection_proceed(struct rdmanode *object);

/* qp.c */
int rn_qp_find_pd(struct rdmanode *object);
int rn_qp_create(struct rdmanode *object);
int rn_qp_apply_step(struct rn_connection *connection, uint32_t index);
int rn_qp_apply_steps(struct rn_connection *connection);
void rn_qp_stop(struct ibv_qp *qp);
void rn_qp_destroy(struct rn_connection *connection);

static inline bool rn_is_iwarp(const struct ibv_context *context)
{
	return context->device->transport_type == IBV_TRANSPORT_IWARP;
}

/* For a verbs call that returned NULL. Not every provider sets errno. */
static inline int rn_verbs_errno(void)
{
	return errno > 0 ? -errno : -EIO;
}

/* libibverbs tries a second path to a device that it may not open, so ENOENT means that too. */
static inline int rn_open_errno(void)
{
	return errno == EACCES || errno == ENOENT ? -EPERM : rn_verbs_errno();
}

#endif

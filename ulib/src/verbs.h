/* SPDX-License-Identifier: MIT */
/* The verbs side of a connection. */
#ifndef RN_VERBS_H
#define RN_VERBS_H

#include <infiniband/verbs.h>
#include <stdatomic.h>

#include "internal.h"

/* An open device and its PD, shared by a listener and the connections that it took. */
struct rn_device {
	atomic_uint users;
	struct ibv_pd *pd;
	struct rn_device *next; /* in the listener's list */
};

struct rn_connection {
	struct rdmanode *listener; /* only while it is being taken */
	struct rn_device *device; /* NULL with the caller's PD */
	struct ibv_pd *pd;
	struct ibv_comp_channel *completions;
	struct ibv_cq *send_cq;
	struct ibv_cq *recv_cq;
	struct ibv_qp *qp;
	bool stopped;
	struct rn_deadline deadline;
	size_t data_len;
	uint8_t data[UINT8_MAX];
};

struct rdmanode_region {
	struct rn_handle handle;
	struct ibv_mr *mr;
};

/* device.c */
int rn_device_get(struct rn_device **device, struct rn_device **shared, uint32_t index);
void rn_device_put(struct rn_device *device);

/* qp.c */
int rn_qp_create(struct rn_connection *connection);
int rn_qp_apply(struct ibv_qp *qp, const struct rdmanode_report *report);
void rn_qp_destroy(struct rn_connection *connection);

/* For a verbs call that returned NULL. Not every provider sets errno. */
static inline int rn_verbs_errno(void)
{
	return errno > 0 ? -errno : -EIO;
}

#endif

/* SPDX-License-Identifier: GPL-2.0-only */
/* A direct connection, as the files of this layer share it. */
#ifndef RN_DIRECT_H
#define RN_DIRECT_H

#include "cm/rdma.h"
#include "connection/connection.h"
#include "direct/hub.h"
#include "direct/wire.h"

/*
 * Its transport is the channel. With a path to borrow, that is all; without, @inner makes the
 * CM exchange that connects the QPs, and the channel still carries private data and the end.
 */
struct rn_direct {
	struct rn_connection base;
	struct rn_cm cm;

	/* Constant once it has started, and its hub has a channel. */
	struct rn_hub *hub;
	u32 id;
	bool asker;
	bool borrows;
	u32 psn;
	struct rn_cm_path path;
	struct rdmanode_addr local;

	/* The hub's lock guards these; each is written once. */
	struct rn_signal heard; /* the request or the accept */
	struct rn_signal port;
	struct rn_cm_message message; /* the rest of @heard */
	bool inner_accepted;
	bool arriving;

	/* cm's lock guards these. */
	bool known; /* to the peer, which must be told of the end */
	bool listening;
	struct rn_rdma_listener listener;
	unsigned long claimed; /* by a CM request with the token; set atomically */
	struct rn_rdma *inner; /* made by the fallback; the connection has a reference to it */
};

/* direct.c */
struct rn_direct *rn_direct_create(struct rn_hub *hub, bool asker,
				   const struct rdmanode_tuning *tuning, gfp_t gfp);
void rn_direct_borrow(struct rn_direct *direct);
void rn_direct_set_device(struct rn_direct *direct, const struct rn_cm_path *device);
int rn_direct_send(struct rn_direct *direct, struct rn_signal signal, u32 len);

/* hub.c */
int rn_hub_add(struct rn_direct *direct);
int rn_hub_offer(struct rn_direct *direct, struct rn_object *object);
void rn_hub_remove(struct rn_direct *direct);
void rn_hub_join_accepts(struct rn_direct *direct);
int rn_hub_pass_on(struct rn_direct *direct, const struct rn_signal *signal, u32 len);

/* pair.c: under the hub's lock. */
int rn_pair_keep(struct rn_hub *hub, const struct rn_signal *signal, u32 len);
void rn_pair_forget(struct rn_hub *hub);

/* fallback.c: under cm's lock, but for the last. */
int rn_fallback_start(struct rn_direct *direct);
int rn_fallback_qp_steps(struct rn_direct *direct, struct ib_uverbs_qp_attr *steps);
int rn_fallback_ready(struct rn_direct *direct);
void rn_fallback_stop(struct rn_direct *direct);

#endif

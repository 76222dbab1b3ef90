/* SPDX-License-Identifier: GPL-2.0-only */
/* The only code that calls rdma_cm. It connects QPs that it does not own, by their numbers. */
#ifndef RN_CM_H
#define RN_CM_H

#include <linux/rdmanode.h>
#include <rdma/rdma_cm.h>

struct rn_cm;

enum rn_cm_state {
	RN_CM_RESOLVING,
	RN_CM_RESOLVED, /* the user's turn: connect */
	RN_CM_CONNECTING,
	RN_CM_ACCEPTED, /* the user's turn: ready */
	RN_CM_REQUESTED, /* the user's turn: accept or reject */
	RN_CM_ACCEPTING,
	RN_CM_ESTABLISHED,
	RN_CM_DISCONNECTING,
	RN_CM_ENDED,
};

struct rn_cm_ops {
	/*
	 * Under the lock: the state is now RESOLVED, ACCEPTED, ESTABLISHED or ENDED, or REQUESTED
	 * after rn_cm_announce(). An error ends the connection.
	 */
	int (*changed)(struct rn_cm *cm);
	/* The last call: the id is destroyed. It may sleep, and free @cm. */
	void (*released)(struct rn_cm *cm);
};

/* What the peer said in its request, accept or reject. */
struct rn_cm_said {
	u8 responder_resources;
	u8 initiator_depth;
	u8 len;
	u8 data[U8_MAX];
};

/*
 * rdma_cm's handler only fills the inbox; @work empties it under @lock. So the user may call
 * rdma_cm under @lock, and nothing sleeps on rdma_cm's shared workqueues.
 */
struct rn_cm {
	const struct rn_cm_ops *ops;

	struct mutex lock; /* guards the rest of this paragraph */
	enum rn_cm_state state;
	struct rdma_cm_id *id; /* not to be used once ENDED */
	struct rdmanode_addr local;
	struct rdmanode_status status;
	unsigned long deadline;
	struct rdma_conn_param offer;
	u8 offer_data[U8_MAX];
	bool padded;
	bool blocked; /* in @connect */
	struct hlist_node own_qp; /* while the QP is the module's own */
	struct ib_device *device;
	u32 qp_num;

	spinlock_t inbox_lock; /* guards the rest of this paragraph; each is written once */
	unsigned long inbox;
	unsigned long posted;
	int end_err;
	int end_transport;
	struct rn_cm_said said;

	struct work_struct work;
	struct delayed_work timer;
	struct work_struct connect;
	struct work_struct teardown;
};

struct rn_cm_request {
	struct rdma_cm_id *id;
	const struct rdma_conn_param *param;
	struct rdmanode_addr peer;
	/* Private data for a refusal, if the listener's user sets it. */
	const void *refusal;
	u8 refusal_len;
};

struct rn_cm_listener {
	/* May sleep, but takes no rn_cm.lock. Adopts the request or returns an error. */
	int (*request)(struct rn_cm_listener *listener, struct rn_cm_request *request);
	/* The device of a listener that is bound to one has gone. Optional for a wildcard. */
	void (*lost)(struct rn_cm_listener *listener);
	struct rdma_cm_id *id; /* whoever swaps it out destroys it */
	bool removed;
	struct work_struct removal;
};

/* One of these starts a connection. It then ends exactly once, and is released. */
void rn_cm_init(struct rn_cm *cm, const struct rn_cm_ops *ops);
void rn_cm_resolve(struct rn_cm *cm, struct net *net, const struct rdmanode_addr *peer,
		   s32 timeout_ms);
void rn_cm_adopt(struct rn_cm *cm, const struct rn_cm_request *request);

/* From any context. */
void rn_cm_announce(struct rn_cm *cm);
void rn_cm_saw_data(struct rn_cm *cm);
void rn_cm_abort(struct rn_cm *cm, int err, int transport);

/* Under the lock. */
void rn_cm_own_qp(struct rn_cm *cm, u32 qp_num);
int rn_cm_connect(struct rn_cm *cm, u32 qp_num, const void *data, u32 len, s32 timeout_ms);
int rn_cm_ready(struct rn_cm *cm);
int rn_cm_accept(struct rn_cm *cm, u32 qp_num, const void *data, u32 len, s32 timeout_ms);
int rn_cm_reject(struct rn_cm *cm, const void *data, u32 len);
int rn_cm_disconnect(struct rn_cm *cm, s32 timeout_ms);

/* Under the lock, or from the listener's request callback. */
int rn_cm_qp_step(struct rn_cm *cm, unsigned int step, struct ib_qp_attr *attr);
u32 rn_cm_max_data(const struct rn_cm *cm);
u32 rn_cm_max_reject_data(const struct rn_cm *cm);

int rn_cm_listen(struct rn_cm_listener *listener, struct net *net, struct rdmanode_addr *local,
		 u32 backlog, bool one_family);
void rn_cm_unlisten(struct rn_cm_listener *listener);

void rn_cm_exit(void);

#endif

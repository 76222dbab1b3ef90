/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The state machine of a connection. It connects QPs that it does not own, by their numbers,
 * over a transport: rdma_cm (cm/rdma.h), or frames on a channel.
 */
#ifndef RN_CM_H
#define RN_CM_H

#include <linux/mutex.h>
#include <linux/rdmanode.h>
#include <linux/workqueue.h>
#include <rdma/ib_user_verbs.h>

#include "base/line.h"

#define RN_CM_MAX_DATA U8_MAX

struct rn_cm;

enum rn_cm_state {
	RN_CM_RESOLVING,
	RN_CM_ADDRESSED, /* the user's turn, if it asked for one: route */
	RN_CM_ROUTING,
	RN_CM_RESOLVED, /* the user's turn: connect */
	RN_CM_CONNECTING,
	RN_CM_ACCEPTED, /* the user's turn: ready */
	RN_CM_REQUESTED, /* the user's turn: accept or reject */
	RN_CM_ACCEPTING, /* until the peer is ready */
	RN_CM_ESTABLISHED,
	RN_CM_DISCONNECTING,
	RN_CM_ENDED,
};

/* What a transport can report, in the order in which it can. Each counts once. */
enum rn_cm_input {
	RN_CM_GOT_ADDRESS,
	RN_CM_GOT_ROUTE,
	RN_CM_GOT_REQUEST,
	RN_CM_GOT_NUDGE, /* the transport has something to do under the lock */
	RN_CM_GOT_ACCEPT,
	RN_CM_GOT_READY,
	RN_CM_GOT_END,
};

struct rn_cm_ops {
	/*
	 * Under the lock: it is the user's turn, or the state is ESTABLISHED or ENDED. An error
	 * ends the connection.
	 */
	int (*changed)(struct rn_cm *cm);
	bool brief; /* @changed neither sleeps nor takes a step of its own */
	/* The last call. It may sleep, and free @cm. */
	void (*released)(struct rn_cm *cm);
};

/* All but the last two run under the lock. An error ends the connection. */
struct rn_cm_transport {
	/* Fills in cm->path and cm->local, once there is a device. */
	void (*learn_path)(struct rn_cm *cm);
	/* The changes that the QP needs in this state. Returns their number. */
	int (*qp_steps)(struct rn_cm *cm, struct ib_uverbs_qp_attr *steps);
	int (*route)(struct rn_cm *cm);
	int (*nudge)(struct rn_cm *cm);
	/* These three send cm->offer. */
	int (*connect)(struct rn_cm *cm);
	int (*accept)(struct rn_cm *cm);
	int (*reject)(struct rn_cm *cm);
	int (*ready)(struct rn_cm *cm);
	int (*disconnect)(struct rn_cm *cm);
	/* Optional. After the end: true if rn_cm_parted() is to follow. */
	bool (*part)(struct rn_cm *cm);
	/* After the end. It may sleep, and posts nothing once it has returned. */
	void (*destroy)(struct rn_cm *cm);
};

/* The device, as plain values, which outlive it. */
struct rn_cm_path {
	u32 device;
	u32 port;
	u32 flags; /* RDMANODE_REPORT_* */
	u8 max_reads_in;
	u8 max_reads_out;
	u8 max_connect_data;
	u8 max_accept_data;
	u8 max_reject_data;
	bool iwarp;
};

/* A request, an accept or a reject. The depths are as this end sees them, whoever sent it. */
struct rn_cm_message {
	u32 qp_num;
	u8 reads_in;
	u8 reads_out;
	bool srq;
	u8 len;
	u8 data[RN_CM_MAX_DATA];
};

/* What a connect, an accept or a reject is given. */
struct rn_cm_offer {
	u32 qp_num;
	bool srq;
	const void *data;
	u32 len;
	s32 timeout_ms;
};

/*
 * A transport only fills the inbox; @work empties it under @lock. So the user may call the
 * transport under @lock, and nothing sleeps in a transport's own context.
 */
struct rn_cm {
	const struct rn_cm_ops *ops;
	const struct rn_cm_transport *transport;
	struct rdmanode_tuning tuning; /* with the defaults filled in */

	struct mutex lock; /* guards the rest of this paragraph */
	enum rn_cm_state state;
	struct rn_cm_path path;
	struct rdmanode_addr local;
	struct rdmanode_status status;
	unsigned long deadline;
	struct rn_cm_message offer;
	bool more; /* what is sent next may wait for a flush, if the transport can */
	bool mutual; /* see rn_cm_offer_ahead() */
	bool peer_ready;
	bool blocked; /* the transport is busy without the lock; teardown must wait */
	struct rn_owner *stalls; /* whose line a teardown takes while a connect is unanswered */
	struct task_struct *sleeper; /* in that connect */
	struct hlist_node own_qp; /* while the QP is the module's own */

	spinlock_t inbox_lock; /* guards the rest of this paragraph; each is written once */
	unsigned long inbox;
	unsigned long posted;
	int end_err;
	int end_transport;
	struct rn_cm_message said;
	bool attended; /* the holder of @lock will empty the inbox */
	bool parting; /* @teardown is put off */
	bool parted;

	struct work_struct work;
	struct delayed_work timer;
	struct delayed_work teardown;
	struct rn_errand errand; /* the connect, and later perhaps the teardown */
};

int rn_cm_check_tuning(const struct rdmanode_tuning *tuning);

/* For transports. A connection that is committed ends exactly once, and is then released. */
void rn_cm_init(struct rn_cm *cm, const struct rn_cm_ops *ops,
		const struct rn_cm_transport *transport, const struct rdmanode_tuning *tuning);
void rn_cm_commit(void);
void rn_cm_post(struct rn_cm *cm, enum rn_cm_input input, const struct rn_cm_message *said);
void rn_cm_hand(struct rn_cm *cm, enum rn_cm_input input, const struct rn_cm_message *said);
void rn_cm_post_end(struct rn_cm *cm, int err, int transport, const struct rn_cm_message *said);
void rn_cm_parted(struct rn_cm *cm);
void rn_cm_set_deadline(struct rn_cm *cm, s32 timeout_ms);
void rn_cm_block(struct rn_cm *cm, struct rn_owner *owner, void (*run)(struct rn_errand *errand));
bool rn_cm_may_sleep(struct rn_cm *cm);
void rn_cm_unblock(struct rn_cm *cm);
void rn_cm_read_depths(const struct rn_cm *cm, u8 *reads_in, u8 *reads_out);

/* From any context. */
void rn_cm_describe(const struct rn_cm *cm, struct rdmanode_info *info);

static inline void rn_cm_abort(struct rn_cm *cm, int err, int transport)
{
	rn_cm_post_end(cm, err, transport, NULL);
}

/* Under the lock. */
void rn_cm_own_qp(struct rn_cm *cm, u32 qp_num);
int rn_cm_route(struct rn_cm *cm, s32 timeout_ms);
int rn_cm_connect(struct rn_cm *cm, const struct rn_cm_offer *offer);
int rn_cm_offer_ahead(struct rn_cm *cm, const struct rn_cm_offer *offer);
void rn_cm_catch_up(struct rn_cm *cm, s32 timeout_ms);
int rn_cm_ready(struct rn_cm *cm);
int rn_cm_accept(struct rn_cm *cm, const struct rn_cm_offer *offer);
int rn_cm_reject(struct rn_cm *cm, const struct rn_cm_offer *offer);
int rn_cm_disconnect(struct rn_cm *cm, s32 timeout_ms);

/* The most private data on the connect or accept that this end would send. */
static inline u32 rn_cm_max_data(const struct rn_cm *cm)
{
	return cm->state == RN_CM_REQUESTED ? cm->path.max_accept_data : cm->path.max_connect_data;
}

/* offer.c, for cm.c */
void rn_cm_set_tuning(struct rn_cm *cm, const struct rdmanode_tuning *tuning);
int rn_cm_make_offer(struct rn_cm *cm, const struct rn_cm_offer *offer);
void rn_cm_disown_qp(struct rn_cm *cm);

void rn_cm_exit(void);

#endif

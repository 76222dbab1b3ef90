// SPDX-License-Identifier: GPL-2.0-only
#include <linux/hashtable.h>
#include <rdma/ib_cm.h>

#include "cm/transport.h"

/* What the CM's messages leave for the program, after rdma_cm's header in a request. */
#define IB_CONNECT_DATA (IB_CM_REQ_PRIVATE_DATA_SIZE - 36)
/* siw counts its four bytes of MPA v2 control within an 8-bit length. */
#define SIW_DATA (U8_MAX - 4)

#define READ_DEPTH 16
#define MAX_RETRIES 7
/* 0.64 ms. Left at 0, a send that finds no receive posted would stall for 655 ms. */
#define RNR_TIMER IB_RNR_TIMER_000_64

static DEFINE_HASHTABLE(own_qps, 8);
static DEFINE_SPINLOCK(own_qps_lock);

static u32 iwarp_data(const struct rdma_cm_id *id)
{
	return id->device->ops.driver_id == RDMA_DRIVER_SIW ? SIW_DATA : U8_MAX;
}

/* The most private data on the connect or accept that this end would send. */
u32 rn_cm_max_data(const struct rn_cm *cm)
{
	if (rn_cm_is_iwarp(cm->id))
		return iwarp_data(cm->id);
	return cm->state == RN_CM_REQUESTED ? IB_CM_REP_PRIVATE_DATA_SIZE : IB_CONNECT_DATA;
}

u32 rn_cm_max_reject_data(const struct rn_cm *cm)
{
	return rn_cm_is_iwarp(cm->id) ? iwarp_data(cm->id) : IB_CM_REJ_PRIVATE_DATA_SIZE;
}

static int reject_errno(struct rdma_cm_id *id, const struct rdma_cm_event *event)
{
	/* iWARP has no reasons. A refusal that carries nothing may have come from TCP. */
	if (rn_cm_is_iwarp(id))
		return event->status == -ECONNREFUSED && !event->param.conn.private_data_len ?
			       -ECONNREFUSED :
			       -ECONNABORTED;

	switch (event->status) {
	case IB_CM_REJ_CONSUMER_DEFINED:
		return -ECONNABORTED;
	case IB_CM_REJ_INVALID_SERVICE_ID:
		return -ECONNREFUSED;
	case IB_CM_REJ_NO_RESOURCES:
		return -EBUSY;
	case IB_CM_REJ_STALE_CONN:
		return -ESTALE;
	case IB_CM_REJ_TIMEOUT:
		return -ECONNRESET;
	default:
		return -EPROTO;
	}
}

/* The errno of an event that ends a connection, or 0 for one that does not. */
int rn_cm_errno(struct rdma_cm_id *id, const struct rdma_cm_event *event)
{
	switch (event->event) {
	case RDMA_CM_EVENT_ADDR_ERROR:
	case RDMA_CM_EVENT_ROUTE_ERROR:
		return event->status == -ENODEV ? -ENODEV : -EHOSTUNREACH;
	case RDMA_CM_EVENT_UNREACHABLE:
		return -EHOSTUNREACH;
	case RDMA_CM_EVENT_CONNECT_ERROR:
		return -ECONNRESET;
	case RDMA_CM_EVENT_REJECTED:
		return reject_errno(id, event);
	case RDMA_CM_EVENT_DISCONNECTED:
		return -ENOTCONN;
	case RDMA_CM_EVENT_DEVICE_REMOVAL:
		return -ENODEV;
	default:
		return 0;
	}
}

/* As many READs as this end wants, the device allows and, on a request, the peer offered. */
static void read_depths(const struct rn_cm *cm, struct rdma_conn_param *param)
{
	const struct ib_device_attr *device = &cm->id->device->attrs;
	bool answer = cm->state == RN_CM_REQUESTED;

	param->responder_resources = min_t(int, device->max_qp_rd_atom,
					   answer ? cm->said.responder_resources : READ_DEPTH);
	param->initiator_depth = min_t(int, device->max_qp_init_rd_atom,
				       answer ? cm->said.initiator_depth : READ_DEPTH);
}

/*
 * Fills in the @step'th change that the QP needs in the current state. Returns its attribute
 * mask, or 0 after the last.
 */
int rn_cm_qp_step(struct rn_cm *cm, unsigned int step, struct ib_qp_attr *attr)
{
	static const enum ib_qp_state path[] = { IB_QPS_INIT, IB_QPS_RTR, IB_QPS_RTS };
	unsigned int steps = ARRAY_SIZE(path);
	struct rdma_conn_param depths;
	int err, mask = 0;

	if (cm->state == RN_CM_RESOLVED)
		steps = 1;
	else if (rn_cm_is_iwarp(cm->id)) /* The driver takes the QP to RTS itself. */
		steps = cm->state == RN_CM_REQUESTED ? 2 : 0;
	if (step >= steps)
		return 0;

	memset(attr, 0, sizeof(*attr));
	attr->qp_state = path[step];
	err = rdma_init_qp_attr(cm->id, attr, &mask);
	if (err) /* The peer has given up, and the event that says so is on its way. */
		return -ECONNRESET;

	attr->min_rnr_timer = RNR_TIMER;
	if (cm->state == RN_CM_REQUESTED) {
		read_depths(cm, &depths);
		attr->max_dest_rd_atomic = depths.responder_resources;
		attr->max_rd_atomic = depths.initiator_depth;
	}
	return mask;
}

/* Marks the QP as the module's, until the connection is released. */
void rn_cm_own_qp(struct rn_cm *cm, u32 qp_num)
{
	cm->device = cm->id->device;
	cm->qp_num = qp_num;
	spin_lock_bh(&own_qps_lock);
	hash_add(own_qps, &cm->own_qp, qp_num);
	spin_unlock_bh(&own_qps_lock);
}

void rn_cm_disown_qp(struct rn_cm *cm)
{
	spin_lock_bh(&own_qps_lock);
	hash_del(&cm->own_qp);
	spin_unlock_bh(&own_qps_lock);
}

/* A peer's CM drops a live QP whose number is offered again: no program may name a trunk's. */
static bool names_a_trunk(const struct rn_cm *cm, u32 qp_num)
{
	struct rn_cm *other;

	spin_lock_bh(&own_qps_lock);
	hash_for_each_possible(own_qps, other, own_qp, qp_num)
		if (other != cm && other->device == cm->id->device && other->qp_num == qp_num)
			break;
	spin_unlock_bh(&own_qps_lock);
	return other;
}

/* Checks what a connect or accept would say, and keeps it in cm->offer. */
int rn_cm_make_offer(struct rn_cm *cm, u32 qp_num, const void *data, u32 len)
{
	if (len > rn_cm_max_data(cm))
		return -EMSGSIZE;
	if (qp_num > IB_QPN_MASK || !qp_num)
		return -EINVAL;
	if (hlist_unhashed(&cm->own_qp) && names_a_trunk(cm, qp_num))
		return -EPERM;

	memcpy(cm->offer_data, data, len);
	cm->offer = (struct rdma_conn_param){
		.private_data = cm->offer_data,
		.private_data_len = len,
		.qp_num = qp_num,
		.retry_count = MAX_RETRIES,
		.rnr_retry_count = MAX_RETRIES,
		.flow_control = 1,
	};
	read_depths(cm, &cm->offer);
	return 0;
}

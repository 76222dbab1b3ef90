// SPDX-License-Identifier: MIT
/* A connection's QP: making it, and moving it as the kernel says. */
#include <fcntl.h>

#include "flow.h"

#define QUEUE_DEPTH 64
#define BUFFERS 4

/* The caller's PD if it gave anything that has one, or else the shared one. */
int rn_qp_find_pd(struct rdmanode *object)
{
	struct rn_connection *connection = object->connection;
	const struct rdmanode_verbs *given = &connection->given;
	struct ibv_cq *cq = given->send_cq ?: given->recv_cq;
	struct ibv_pd *pd = given->qp ? given->qp->pd : given->pd;
	int err = 0;

	if (!pd && given->srq)
		pd = given->srq->pd;
	if (!pd)
		err = rn_devices_pd(object->devices, connection->device, &pd);
	if (err)
		return err;
	if (ibv_get_device_index(pd->context->device) != (int)connection->device ||
	    (!given->qp && cq && cq->context != pd->context))
		return -EXDEV;
	connection->pd = pd;
	return 0;
}

static int create_cq(struct rn_connection *connection, uint32_t size)
{
	struct ibv_context *context = connection->pd->context;

	connection->channel = ibv_create_comp_channel(context);
	if (!connection->channel || fcntl(connection->channel->fd, F_SETFL, O_NONBLOCK))
		return rn_verbs_errno();
	connection->cq = ibv_create_cq(context, (int)size, NULL, connection->channel, 0);
	return connection->cq ? 0 : rn_verbs_errno();
}

static int create_own_qp(struct rn_connection *connection)
{
	const struct rdmanode_verbs *given = &connection->given;
	uint32_t recv_depth = given->recv_depth ?: QUEUE_DEPTH;
	struct ibv_qp_init_attr shape = {
		.send_cq = given->send_cq ?: given->recv_cq,
		.recv_cq = given->recv_cq ?: given->send_cq,
		.srq = given->srq,
		.qp_type = connection->datagram ? IBV_QPT_UD : IBV_QPT_RC,
		.cap.max_send_wr = given->send_depth ?: QUEUE_DEPTH,
		.cap.max_recv_wr = given->srq ? 0 : recv_depth,
		.cap.max_send_sge = given->max_buffers ?: BUFFERS,
		.cap.max_recv_sge = given->max_buffers ?: BUFFERS,
		.cap.max_inline_data = given->max_inline,
	};

	if (!shape.send_cq) {
		/* Providers round the depths up, by less than twice. */
		int err = create_cq(connection, 2 * (shape.cap.max_send_wr + recv_depth));

		if (err)
			return err;
		shape.send_cq = connection->cq;
		shape.recv_cq = connection->cq;
	}
	connection->max_buffers = shape.cap.max_send_sge;
	connection->qp = ibv_create_qp(connection->pd, &shape);
	return connection->qp ? 0 : rn_verbs_errno();
}

static bool sets_a_size(const struct rdmanode_verbs *given)
{
	return given->send_depth || given->recv_depth || given->max_buffers || given->max_inline;
}

/* A failure leaves no QP, so the caller may try again with other verbs objects. */
int rn_qp_create(struct rdmanode *object)
{
	struct rn_connection *connection = object->connection;
	int err = rn_qp_find_pd(object);

	if (err)
		return err;
	connection->max_buffers = RDMANODE_MAX_BUFFERS;
	connection->qp = connection->given.qp;
	err = connection->qp ? 0 : create_own_qp(connection);
	if (err == -EINVAL && sets_a_size(&connection->given))
		err = -EFBIG;
	err = err ?: rn_qp_apply_steps(connection);
	if (!err && connection->flow)
		err = rn_flow_start(object);
	if (err)
		rn_qp_destroy(connection);
	return err;
}

/* One that was never started cannot go to ERROR, and need not. */
void rn_qp_stop(struct ibv_qp *qp)
{
	if (qp->state != IBV_QPS_RESET)
		ibv_modify_qp(qp, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_ERR }, IBV_QP_STATE);
}

void rn_qp_destroy(struct rn_connection *connection)
{
	if (connection->qp && !connection->given.qp)
		ibv_destroy_qp(connection->qp);
	if (connection->cq)
		ibv_destroy_cq(connection->cq);
	if (connection->channel)
		ibv_destroy_comp_channel(connection->channel);
	connection->qp = NULL;
	connection->cq = NULL;
	connection->channel = NULL;
	connection->posted = 0;
	connection->last_step = (struct ib_uverbs_qp_attr){};
}

static struct ibv_ah_attr path_of(const struct ib_uverbs_ah_attr *from)
{
	struct ibv_ah_attr path = {
		.grh = { .flow_label = from->grh.flow_label,
			 .sgid_index = from->grh.sgid_index,
			 .hop_limit = from->grh.hop_limit,
			 .traffic_class = from->grh.traffic_class },
		.dlid = from->dlid,
		.sl = from->sl,
		.src_path_bits = from->src_path_bits,
		.static_rate = from->static_rate,
		.is_global = from->is_global,
		.port_num = from->port_num,
	};

	memcpy(path.grh.dgid.raw, from->grh.dgid, sizeof(path.grh.dgid.raw));
	return path;
}

static int aim(struct rn_connection *connection, const struct ib_uverbs_qp_attr *peer)
{
	struct ibv_ah_attr path = path_of(&peer->ah_attr);

	connection->ah = ibv_create_ah(connection->pd, &path);
	connection->peer_qp = peer->dest_qp_num;
	connection->qkey = peer->qkey;
	return connection->ah ? 0 : rn_verbs_errno();
}

static int modify(struct rn_connection *connection, const struct ib_uverbs_qp_attr *step)
{
	struct ibv_qp_attr attr = {
		.qp_state = step->qp_state,
		.path_mtu = step->path_mtu,
		.path_mig_state = step->path_mig_state,
		.qkey = step->qkey,
		.rq_psn = step->rq_psn,
		.sq_psn = step->sq_psn,
		.dest_qp_num = step->dest_qp_num,
		.qp_access_flags = step->qp_access_flags,
		.ah_attr = path_of(&step->ah_attr),
		.alt_ah_attr = path_of(&step->alt_ah_attr),
		.pkey_index = step->pkey_index,
		.alt_pkey_index = step->alt_pkey_index,
		.max_rd_atomic = step->max_rd_atomic,
		.max_dest_rd_atomic = step->max_dest_rd_atomic,
		.min_rnr_timer = step->min_rnr_timer,
		.port_num = step->port_num,
		.timeout = step->timeout,
		.retry_cnt = step->retry_cnt,
		.rnr_retry = step->rnr_retry,
		.alt_port_num = step->alt_port_num,
		.alt_timeout = step->alt_timeout,
	};
	int err = -ibv_modify_qp(connection->qp, &attr, (int)step->qp_attr_mask);

	if (!err && step->qp_attr_mask & IBV_QP_QKEY)
		connection->qkey = step->qkey;
	return err;
}

/* The steps are kept until the last has been taken. */
int rn_qp_apply_step(struct rn_connection *connection, uint32_t index)
{
	const struct ib_uverbs_qp_attr *step = &connection->steps[index];
	int err = 0;

	/* A step that would change nothing still costs a system call. */
	if (memcmp(step, &connection->last_step, sizeof(*step)) != 0) {
		connection->last_step = *step;
		err = step->qp_attr_mask ? modify(connection, step) : aim(connection, step);
	}
	if (!err && index + 1 == connection->nr_steps)
		connection->nr_steps = 0;
	return err;
}

int rn_qp_apply_steps(struct rn_connection *connection)
{
	int err = 0;

	for (uint32_t i = 0; i < connection->nr_steps && !err; i++)
		err = rn_qp_apply_step(connection, i);
	return err;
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

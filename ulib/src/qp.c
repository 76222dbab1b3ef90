// SPDX-License-Identifier: MIT
/* A connection's QP: making it, and moving it as the kernel says. */
#include <rdma/ib_user_verbs.h>

#include "verbs.h"

#define QUEUE_DEPTH 128
#define SGES 4

int rn_qp_create(struct rn_connection *connection)
{
	struct ibv_context *context = connection->pd->context;
	struct ibv_qp_init_attr shape = {
		.qp_type = IBV_QPT_RC,
		.cap = { .max_send_wr = QUEUE_DEPTH,
			 .max_recv_wr = QUEUE_DEPTH,
			 .max_send_sge = SGES,
			 .max_recv_sge = SGES },
	};

	connection->completions = ibv_create_comp_channel(context);
	if (!connection->completions)
		return rn_verbs_errno();
	connection->send_cq = ibv_create_cq(context, QUEUE_DEPTH, NULL, connection->completions, 0);
	if (!connection->send_cq)
		return rn_verbs_errno();
	connection->recv_cq = ibv_create_cq(context, QUEUE_DEPTH, NULL, connection->completions, 0);
	if (!connection->recv_cq)
		return rn_verbs_errno();

	shape.send_cq = connection->send_cq;
	shape.recv_cq = connection->recv_cq;
	connection->qp = ibv_create_qp(connection->pd, &shape);
	return connection->qp ? 0 : rn_verbs_errno();
}

void rn_qp_destroy(struct rn_connection *connection)
{
	if (connection->qp)
		ibv_destroy_qp(connection->qp);
	if (connection->recv_cq)
		ibv_destroy_cq(connection->recv_cq);
	if (connection->send_cq)
		ibv_destroy_cq(connection->send_cq);
	if (connection->completions)
		ibv_destroy_comp_channel(connection->completions);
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

int rn_qp_apply(struct ibv_qp *qp, const struct rdmanode_report *report)
{
	const struct ib_uverbs_qp_attr *step = (const void *)((const char *)report + report->size);

	for (uint32_t i = 0; i < report->qp_steps; i++, step++) {
		struct ibv_qp_attr attr = {
			.qp_state = step->qp_state,
			.path_mtu = step->path_mtu,
			.path_mig_state = step->path_mig_state,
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
		int err = ibv_modify_qp(qp, &attr, (int)step->qp_attr_mask);

		if (err)
			return -err;
	}
	return 0;
}

// SPDX-License-Identifier: GPL-2.0-only
/* The path from a port to itself, which needs neither a route nor a CM exchange. */
#include <rdma/ib_marshall.h>

#include "cm/loop.h"
#include "cm/rdma.h"

/* About a second. Nothing is lost on the way, but a busy host can be slow to answer. */
#define ACK_TIMEOUT 18

static int ignore_event(struct rdma_cm_id *id, struct rdma_cm_event *event)
{
	return 0;
}

static int describe(struct rdma_cm_id *id, struct ib_uverbs_qp_attr *steps)
{
	const struct ib_gid_attr *gid = id->route.addr.dev_addr.sgid_attr;
	struct ib_qp_attr init = { .qp_state = IB_QPS_INIT };
	struct ib_port_attr port;
	int mask, err;

	if (!id->device || !gid)
		return -ENODEV;
	err = rdma_init_qp_attr(id, &init, &mask) ?: ib_query_port(id->device, id->port_num, &port);
	if (err)
		return err;

	ib_copy_qp_attr_to_user(id->device, &steps[0], &init);
	steps[0].qp_attr_mask = mask;
	steps[1] = (struct ib_uverbs_qp_attr){
		.qp_attr_mask = IB_QP_STATE | IB_QP_AV | IB_QP_PATH_MTU | IB_QP_DEST_QPN |
				IB_QP_RQ_PSN | IB_QP_MAX_DEST_RD_ATOMIC | IB_QP_MIN_RNR_TIMER,
		.qp_state = IB_QPS_RTR,
		.path_mtu = port.active_mtu,
		.ah_attr = { .grh = { .sgid_index = gid->index, .hop_limit = 1 },
			     .dlid = port.lid,
			     .is_global = rdma_is_grh_required(id->device, id->port_num) ||
					  rdma_protocol_roce(id->device, id->port_num),
			     .port_num = id->port_num },
	};
	memcpy(steps[1].ah_attr.grh.dgid, gid->gid.raw, sizeof(gid->gid.raw));
	steps[2] = (struct ib_uverbs_qp_attr){
		.qp_attr_mask = IB_QP_STATE | IB_QP_SQ_PSN | IB_QP_TIMEOUT | IB_QP_RETRY_CNT |
				IB_QP_RNR_RETRY | IB_QP_MAX_QP_RD_ATOMIC,
		.qp_state = IB_QPS_RTS,
		.timeout = ACK_TIMEOUT,
	};
	return 0;
}

/* The steps for two QPs at @local, but for what they must tell each other. Not on iWARP. */
int rn_rdma_loop(struct net *net, const struct rdmanode_addr *local,
		 struct ib_uverbs_qp_attr steps[RDMANODE_MAX_QP_STEPS])
{
	struct rn_rdma_binding binding = { .net = net, .local = *local };
	struct rdma_cm_id *id = rn_rdma_create_id(&binding, ignore_event, NULL);
	int err;

	if (IS_ERR(id))
		return PTR_ERR(id);
	err = describe(id, steps);
	rdma_destroy_id(id);
	return err;
}

/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef RN_CM_LOOP_H
#define RN_CM_LOOP_H

#include "cm/cm.h"

struct net;

int rn_rdma_loop(struct net *net, const struct rdmanode_addr *local,
		 struct ib_uverbs_qp_attr steps[RDMANODE_MAX_QP_STEPS]);

#endif

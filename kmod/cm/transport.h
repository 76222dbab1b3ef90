/* SPDX-License-Identifier: GPL-2.0-only */
/* What the files of cm share: chiefly, what differs between InfiniBand, RoCE and iWARP. */
#ifndef RN_CM_TRANSPORT_H
#define RN_CM_TRANSPORT_H

#include "cm/cm.h"

static inline bool rn_cm_is_iwarp(const struct rdma_cm_id *id)
{
	return rdma_cap_iw_cm(id->device, id->port_num);
}

int rn_cm_errno(struct rdma_cm_id *id, const struct rdma_cm_event *event);
int rn_cm_make_offer(struct rn_cm *cm, u32 qp_num, const void *data, u32 len);
void rn_cm_disown_qp(struct rn_cm *cm);
void rn_cm_count_adopted(void);

#endif

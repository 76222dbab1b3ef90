/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef RN_STATUS_H
#define RN_STATUS_H

#include <linux/rdmanode.h>

/* An outcome that blames no rank. Like all else in the module, @err is negative or zero. */
static inline struct rdmanode_status rn_status(int err, enum rdmanode_phase phase,
					       const struct rdmanode_addr *peer)
{
	return (struct rdmanode_status){
		.error = -err,
		.phase = phase,
		.rank = RDMANODE_NO_RANK,
		.reporter = RDMANODE_NO_RANK,
		.peer = *peer,
	};
}

#endif

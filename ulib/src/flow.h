/* SPDX-License-Identifier: MIT */
/* A direct connection from a producer to a consumer, as the files that run it share it. */
#ifndef RN_FLOW_H
#define RN_FLOW_H

#include <linux/types.h>

#include "verbs.h"

/* The consumer says that it has posted @count more buffers, of @len bytes each. */
struct rn_grant {
	__le32 count;
	__le32 len;
};

/* iWARP has no immediates, so there this goes ahead of each buffer. */
struct rn_lead {
	__le32 flags;
	__le32 immediate;
};

/*
 * Both arrays are rings of @depth, in one region. A grant is for one buffer at least, and its
 * place is posted again before its last buffer is sent, so no SEND meets an empty queue.
 */
struct rn_flow {
	uint32_t id;
	bool consumer;
	bool has_leads;
	bool starved; /* a producer was refused, and has not been told of more room */
	uint32_t depth;
	struct rdmanode_region *region;
	struct rn_grant *grants;
	struct rn_lead *leads;
	uint64_t grants_posted, grants_done, grants_spent;
	uint64_t buffers_posted, buffers_done;
	uint32_t taken; /* of the oldest grant */
};

int rn_flow_start(struct rdmanode *object);
int rn_flow_post(struct rdmanode *object, const struct rdmanode_work *work, size_t count);
bool rn_flow_absorb(struct rdmanode *object, struct rdmanode_completion *completion);

#endif

/* SPDX-License-Identifier: MIT */
/* The library's half of a rank. */
#ifndef RN_MESH_H
#define RN_MESH_H

#include <pthread.h>
#include <sys/queue.h>

#include "../verbs.h"

/* For rn_flush_last(), where nothing says how long the other ranks will need. */
#define RN_BRIEF_PATIENCE_MS 10

/* How often a list of ranks has made a sub-mesh. */
struct rn_sublist {
	uint64_t hash;
	uint64_t count;
};

/* Ties a connection to its mesh. */
struct rn_pairing {
	LIST_ENTRY(rn_pairing) node;
	struct ibv_qp *qp;
};

struct rn_mesh {
	uint32_t rank;
	uint32_t size;
	bool lazy;
	int deadline_ms;
	/* The collective whose event has not been taken; a barrier has no command here. */
	bool entered;
	struct rdmanode_cmd_collect call;
	void *sublists; /* a tsearch() tree */

	/* Its connections may belong to other threads. */
	pthread_rwlock_t lock;
	int fd; /* -1 once it is stopped, which comes before the close */
	LIST_HEAD(rn_pairings, rn_pairing) pairings;
};

int rn_pairing_tie(struct rdmanode *object, struct rdmanode *mesh);
int rn_own_rail(const struct rdmanode *mesh, uint32_t rail, struct rdmanode_cmd_member *own);
int rn_flush_last(struct rdmanode *object, int patience_ms);
int rn_drive(struct rdmanode **connections, size_t count, enum rdmanode_record_type goal,
	     int patience_ms, struct rdmanode **culprit);
int rn_mesh_create(struct rdmanode **mesh, uint32_t rank, uint32_t size,
		   const struct rdmanode_options *options);
int rn_choose_rails(struct rdmanode_addr *rails, const struct rdmanode_addr *root,
		    const struct rdmanode_options *options);

#endif

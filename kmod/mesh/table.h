/* SPDX-License-Identifier: GPL-2.0-only */
/* Where each rank is, and its place in the tree. The ranks of one host and user share a copy. */
#ifndef RN_MESH_TABLE_H
#define RN_MESH_TABLE_H

#include <linux/llist.h>

#include "base/owner.h"
#include "link/link.h"
#include "mesh/wire.h"

/* The most children that a rank has on its own host, and the most on others. */
#define RN_FAN_OUT 16
#define RN_MAX_DEPTH 8 /* four levels within a host, and four of hosts */

/* Ranks, or RDMANODE_NO_RANK. Children on other hosts come first. */
struct rn_place {
	u32 parent;
	u32 child;
	u32 sibling;
	u32 depth;
};

/* The path from one of this host's addresses to itself. */
struct rn_loop {
	struct llist_node node;
	struct rdmanode_addr rail;
	struct rn_link_path path;
};

/* Its maker fills in @members. Once it has @places it is shared, and constant but for @loops. */
struct rn_table {
	struct kref ref;
	struct hlist_node node;
	struct rn_owner *owner;
	u8 id[RN_MAC_SIZE];
	u32 size;
	struct rn_place *places;
	struct llist_head loops; /* it only grows */
	struct rn_member members[];
};

struct rn_table *rn_table_create(struct rn_owner *owner, u32 size);
struct rn_table *rn_table_find(const struct rn_owner *owner, const u8 *id, u32 size);
int rn_table_share(struct rn_table **table, const u8 *id);
void rn_table_put(struct rn_table *table);

static inline bool rn_table_same_host(const struct rn_table *table, u32 a, u32 b)
{
	return !memcmp(table->members[a].rails[0], table->members[b].rails[0], RN_IP_SIZE);
}

#endif

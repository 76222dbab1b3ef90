// SPDX-License-Identifier: GPL-2.0-only
#include <linux/hashtable.h>
#include <linux/jhash.h>
#include <linux/sort.h>
#include <net/net_namespace.h>

#include "mesh/table.h"

static DEFINE_HASHTABLE(tables, 8);
static DEFINE_MUTEX(tables_lock);

struct rn_table *rn_table_create(struct rn_owner *owner, u32 size)
{
	struct rn_table *table = rn_owner_array(owner, struct_size(table, members, size), 1);

	if (table) {
		kref_init(&table->ref);
		table->owner = rn_owner_get(owner);
		table->size = size;
	}
	return table;
}

/* kref_put_mutex() has taken the lock. */
static void free_table(struct kref *ref)
{
	struct rn_table *table = container_of(ref, struct rn_table, ref);
	struct rn_loop *loop, *next;

	hash_del(&table->node);
	mutex_unlock(&tables_lock);
	llist_for_each_entry_safe(loop, next, table->loops.first, node)
		kfree(loop);
	rn_owner_put(table->owner);
	kvfree(table->places);
	kvfree(table);
}

void rn_table_put(struct rn_table *table)
{
	if (table)
		kref_put_mutex(&table->ref, free_table, &tables_lock);
}

static struct rn_table *find(const struct rn_owner *owner, const u8 *id, u32 size)
{
	struct rn_table *table;

	lockdep_assert_held(&tables_lock);
	hash_for_each_possible(tables, table, node, jhash(id, RN_MAC_SIZE, 0)) {
		if (net_eq(table->owner->net, owner->net) &&
		    uid_eq(table->owner->uid, owner->uid) && table->size == size &&
		    !memcmp(table->id, id, RN_MAC_SIZE)) {
			kref_get(&table->ref);
			break;
		}
	}
	return table;
}

/* Only a holder of the mesh's key can know @id. */
struct rn_table *rn_table_find(const struct rn_owner *owner, const u8 *id, u32 size)
{
	guard(mutex)(&tables_lock);
	return find(owner, id, size);
}

/* Rank 0's host first, and within a host by rank. */
static int compare(const void *left, const void *right, const void *context)
{
	const struct rn_table *table = context;
	u32 a = *(const u32 *)left, b = *(const u32 *)right;
	int order = rn_table_same_host(table, 0, b) - rn_table_same_host(table, 0, a);

	if (!order)
		order = memcmp(table->members[a].rails[0], table->members[b].rails[0], RN_IP_SIZE);
	return order ?: (int)(a - b);
}

/* Hangs the other @ranks under the first. */
static void link(struct rn_place *places, const u32 *ranks, u32 count)
{
	for (u32 i = 1; i < count; i++) {
		u32 parent = ranks[(i - 1) / RN_FAN_OUT];

		places[ranks[i]].parent = parent;
		places[ranks[i]].sibling = places[parent].child;
		places[parent].child = ranks[i];
	}
}

/* A tree of each host's ranks, and one of their heads: a collective crosses the wire once a host. */
static void plant(const struct rn_table *table, struct rn_place *places, u32 *order)
{
	u32 hosts = 0;

	for (u32 rank = 0; rank < table->size; rank++) {
		order[rank] = rank;
		places[rank] = (struct rn_place){ RDMANODE_NO_RANK, RDMANODE_NO_RANK,
						  RDMANODE_NO_RANK, 0 };
	}
	sort_r(order, table->size, sizeof(*order), compare, NULL, table);
	for (u32 first = 0, end; first < table->size; first = end) {
		for (end = first + 1; end < table->size; end++)
			if (!rn_table_same_host(table, order[first], order[end]))
				break;
		link(places, order + first, end - first);
		order[hosts++] = order[first];
	}
	link(places, order, hosts);

	for (u32 rank = 0; rank < table->size; rank++)
		for (u32 at = rank; at; at = places[at].parent)
			places[rank].depth++;
}

static int make_places(struct rn_table *table)
{
	struct rn_place *places = rn_owner_array(table->owner, table->size, sizeof(*places));
	u32 *order = rn_owner_array(table->owner, table->size, sizeof(*order));

	if (places && order) {
		plant(table, places, order);
		swap(table->places, places);
	}
	kvfree(order);
	kvfree(places);
	return table->places ? 0 : -ENOMEM;
}

/* Shares a table that is complete, or swaps it for the copy that this host has. */
int rn_table_share(struct rn_table **table, const u8 *id)
{
	struct rn_table *own = *table, *shared = rn_table_find(own->owner, id, own->size);

	if (!shared) {
		/* Not under the lock, which every user needs. */
		if (make_places(own))
			return -ENOMEM;
		memcpy(own->id, id, sizeof(own->id));
		mutex_lock(&tables_lock);
		shared = find(own->owner, id, own->size);
		if (!shared)
			hash_add(tables, &own->node, jhash(id, RN_MAC_SIZE, 0));
		mutex_unlock(&tables_lock);
	}
	if (shared) {
		*table = shared;
		rn_table_put(own);
	}
	return 0;
}

// SPDX-License-Identifier: GPL-2.0-only
/*
 * Rails: a rank's addresses. QP connections between two ranks have a channel of their own on each
 * rail that they use, and borrow the path of its trunk. The lower rank opens it, and asks.
 */
#include "base/addr.h"
#include "cm/loop.h"
#include "cm/rdma.h"
#include "direct/hub.h"
#include "mesh/mesh.h"

static bool is_set(const u8 *ip)
{
	return memchr_inv(ip, 0, RN_IP_SIZE);
}

static void add_rail(struct rn_member *member, const struct rdmanode_addr *addr)
{
	for (int rail = 0; rail < RDMANODE_MAX_RAILS; rail++) {
		if (!is_set(member->rails[rail]))
			memcpy(member->rails[rail], addr->ip, RN_IP_SIZE);
		if (!memcmp(member->rails[rail], addr->ip, RN_IP_SIZE))
			break;
	}
}

static void find_rails(struct rn_mesh *mesh)
{
	struct net *net = mesh->owner->net;
	struct rdmanode_addr addr;
	struct rn_cm_path device;

	/* A host's only interface is its first rail anyway. */
	if (!rn_addr_own_ip4(net, 1, &addr))
		return;
	for (unsigned int index = 0; rn_addr_own_ip4(net, index, &addr); index++)
		if (!rn_rdma_find_device(net, &addr, &device))
			add_rail(&mesh->self, &addr);
}

/* Checks the addresses that the program has @given, and makes them this rank's. */
int rn_rail_choose(struct rn_mesh *mesh, struct rdmanode_addr *given, bool find)
{
	mesh->routed = find || !is_set(given->ip);
	for (int rail = 0; rail < RDMANODE_MAX_RAILS && is_set(given[rail].ip); rail++) {
		int err = rn_addr_check_host(&given[rail]);

		if (err)
			return err;
		if (!rn_addr_is_local(mesh->owner->net, &given[rail]))
			return -EADDRNOTAVAIL;
		add_rail(&mesh->self, &given[rail]);
	}
	if (find)
		find_rails(mesh);
	return 0;
}

/* All zeros if there is none, or it is not known. */
struct rdmanode_addr rn_rail_address(const struct rn_mesh *mesh, u32 rank, u32 rail)
{
	struct rdmanode_addr addr = {};

	if (rn_mesh_knows(mesh, rank) && mesh->table->places)
		rn_addr_from_wire(&addr, mesh->table->members[rank].rails[rail], mesh->home.scope);
	else if (mesh->join.used && !rank && !rail)
		addr = mesh->home;
	return addr;
}

/* Until the table is here, it is what this rank has asked for. */
struct rdmanode_addr rn_rail_own(const struct rn_mesh *mesh, u32 rail)
{
	struct rdmanode_addr addr;

	if (mesh->table && mesh->table->places)
		return rn_rail_address(mesh, mesh->rank, rail);
	rn_addr_from_wire(&addr, mesh->self.rails[rail], mesh->home.scope);
	return addr;
}

/* Where a channel leaves from, or all zeros for routing to say. QPs are on their rail's device. */
struct rdmanode_addr rn_rail_source(const struct rn_mesh *mesh, enum rn_edge_kind kind, u32 rank,
				    u32 rail)
{
	struct rdmanode_addr own = rn_rail_own(mesh, rail), far = rn_rail_address(mesh, rank, rail);

	if (rail || !mesh->routed || (kind == RN_EDGE_RAIL && rn_addr_same_family(&own, &far)))
		return own;
	return rn_addr_any6;
}

static struct rn_loop *make_loop(struct rn_owner *owner, const struct rdmanode_addr *rail)
{
	struct rn_loop *loop = rn_owner_zalloc(owner, sizeof(*loop), GFP_KERNEL);
	struct rn_link_path *path;
	int err;

	if (!loop)
		return ERR_PTR(-ENOMEM);
	path = &loop->path;
	loop->rail = *rail;
	path->local = *rail;
	err = rn_rdma_find_device(owner->net, &path->local, &path->device);
	path->lends = !path->device.iwarp;
	if (!err && path->lends)
		err = rn_rdma_loop(owner->net, &path->local, path->steps);
	if (!err)
		return loop;
	kfree(loop);
	return ERR_PTR(err);
}

/*
 * The device of one of our rails, with the path that leads from it to itself. The first rank of a
 * host to ask finds it for the others. It lasts as long as the table.
 */
int rn_rail_loop(struct rn_mesh *mesh, u32 rail, const struct rn_link_path **path)
{
	struct rdmanode_addr own = rn_rail_own(mesh, rail);
	struct rn_loop *loop;

	if (!is_set(own.ip))
		return -ENXIO;
	/* Pairs with llist_add(). */
	llist_for_each_entry(loop, smp_load_acquire(&mesh->table->loops.first), node) {
		*path = &loop->path;
		if (!memcmp(&loop->rail, &own, sizeof(own)))
			return 0;
	}
	loop = make_loop(mesh->owner, &own);
	if (IS_ERR(loop))
		return PTR_ERR(loop);
	llist_add(&loop->node, &mesh->table->loops);
	*path = &loop->path;
	return 0;
}

static unsigned long hub_index(const struct rn_mesh *mesh, u32 rank, u32 rail, bool asker)
{
	return 2 * (rail * mesh->size + rank) + asker;
}

/* Ends the connections that wait for a channel which @rank will now never open. */
void rn_rail_note_leave(struct rn_mesh *mesh, u32 rank, int how)
{
	struct rn_verdict verdict = rn_mesh_blame(mesh, how, rank);

	for (u32 rail = 0; rail < RDMANODE_MAX_RAILS; rail++) {
		struct rn_hub *hub = xa_load(&mesh->hubs, hub_index(mesh, rank, rail, false));

		if (hub && !hub->channel)
			rn_pair_end(hub, &verdict.status);
	}
}

/* In a lazy mesh, only a channel to a rank that is slow to ask will tell of its leaving. */
void rn_rail_seek_askers(struct rn_mesh *mesh)
{
	unsigned long index;
	struct rn_hub *hub;

	xa_for_each(&mesh->hubs, index, hub)
		if (!hub->channel && !(index % 2))
			rn_peer_channel_to(mesh, index / 2 % mesh->size);
}

static int how_left(struct rn_mesh *mesh, u32 rank)
{
	struct rn_peer *peer = xa_load(&mesh->peers, rank);

	if (rn_peer_said_leave(mesh, rank))
		return -ESHUTDOWN;
	return peer && peer->left ? -ENOENT : 0;
}

/* A hub lasts as long as the mesh, so that the two ends' counts stay in step. */
struct rn_hub *rn_rail_hub(struct rn_mesh *mesh, u32 rank, u32 rail, bool asker)
{
	unsigned long index = hub_index(mesh, rank, rail, asker);
	struct rdmanode_status peer = rn_mesh_blame(mesh, 0, rank).status;
	struct rn_edge *edge;
	struct rn_hub *hub;

	lockdep_assert_held(&mesh->lock);
	peer.peer = rn_rail_address(mesh, rank, rail);
	if (!is_set(peer.peer.ip) || !is_set(rn_rail_own(mesh, rail).ip))
		return ERR_PTR(-ENXIO);
	hub = xa_load(&mesh->hubs, index);
	if (hub)
		return hub;

	hub = rn_pair_hub(mesh->object, &peer);
	if (!hub || xa_insert(&mesh->hubs, index, hub, GFP_KERNEL)) {
		rn_hub_put(hub);
		return ERR_PTR(-ENOMEM);
	}
	if (!asker) {
		int how = how_left(mesh, rank);

		if (how)
			rn_rail_note_leave(mesh, rank, how);
		return hub;
	}
	edge = rn_edge_open(mesh, RN_EDGE_RAIL, rank, rail);
	if (IS_ERR(edge)) {
		rn_hub_put(xa_erase(&mesh->hubs, index));
		return ERR_CAST(edge);
	}
	WRITE_ONCE(edge->hub, hub);
	return hub;
}

static int start_on_this_host(struct rn_edge *edge, struct rn_hub *hub, u32 rail)
{
	struct rdmanode_addr near = rn_rail_own(edge->mesh, rail);
	const struct rn_link_path *loop;
	struct rn_link_path path;
	int err = rn_rail_loop(edge->mesh, rail, &loop);

	if (err)
		return err;
	path = *loop;
	path.lends &= rn_addr_same_host(&near, &hub->far);
	return rn_pair_start(hub, edge->channel, &path);
}

/* The other end has proved itself. A rail that does not work fails its connections alone. */
int rn_rail_add(struct rn_edge *edge)
{
	struct rn_mesh *mesh = edge->mesh;
	struct rn_verdict verdict;
	struct rn_hub *hub = edge->hub;
	u32 rail = edge->heard.rail;
	int err;

	if (!edge->outgoing) {
		if (mesh->state < RN_MESH_MEETING || rail >= RDMANODE_MAX_RAILS ||
		    edge->rank > mesh->rank)
			return -EPROTO;
		hub = rn_rail_hub(mesh, edge->rank, rail, false);
		if (IS_ERR(hub))
			return PTR_ERR(hub);
		if (hub->channel)
			return -EEXIST;
		WRITE_ONCE(edge->hub, hub);
	}

	if (rn_trunk_is_local(edge->channel->slot.trunk))
		err = start_on_this_host(edge, hub, rail);
	else
		err = rn_pair_start(hub, edge->channel, NULL);
	if (err) {
		verdict = rn_mesh_blame(mesh, err, mesh->rank);
		rn_pair_end(hub, &verdict.status);
	}
	return 0;
}

void rn_rail_end_all(struct rn_mesh *mesh, const struct rdmanode_status *why)
{
	unsigned long index;
	struct rn_hub *hub;

	xa_for_each(&mesh->hubs, index, hub)
		rn_pair_end(hub, why);
}

void rn_rail_free_all(struct rn_mesh *mesh)
{
	unsigned long index;
	struct rn_hub *hub;

	xa_for_each(&mesh->hubs, index, hub)
		rn_hub_release(hub);
	xa_destroy(&mesh->hubs);
}

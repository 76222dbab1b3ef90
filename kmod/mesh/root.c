// SPDX-License-Identifier: GPL-2.0-only
/* The second way in, as rank 0 sees it: it admits each rank once, and makes the table. */
#include <linux/random.h>
#include <linux/sizes.h>

#include "base/addr.h"
#include "mesh/mesh.h"

/* Of a join's channel. A rank that has yet to prove itself may send as much. */
#define JOIN_MESSAGE SZ_64K

static int request(struct rn_server *server, struct rn_channel *channel, const void *data, u32 len)
{
	return rn_edge_request(container_of(server, struct rn_mesh, join.server), RN_EDGE_JOIN,
			       channel, data, len);
}

int rn_root_listen(struct rn_mesh *mesh)
{
	struct rn_server *server = &mesh->join.server;

	if (!rn_addr_is_local(mesh->owner->net, &mesh->home))
		return -EADDRNOTAVAIL;
	mesh->table = rn_table_create(mesh->owner, mesh->size);
	if (!mesh->table)
		return -ENOMEM;
	get_random_bytes(mesh->run, sizeof(mesh->run));
	mesh->join.wrong_key_rank = RDMANODE_NO_RANK;
	server->owner = mesh->owner;
	server->request = request;
	return rn_terms_make(&server->terms, JOIN_MESSAGE, 1) ?: rn_server_register(server);
}

static bool is_join(const struct rn_edge *edge)
{
	return edge->kind == RN_EDGE_JOIN && edge->state == RN_EDGE_UP;
}

/* The others keep their order. */
static void set_first_rail(struct rn_member *member, const struct rdmanode_addr *addr)
{
	int at = 0;

	while (at < RDMANODE_MAX_RAILS - 1 && memcmp(member->rails[at], addr->ip, RN_IP_SIZE))
		at++;
	memmove(member->rails[1], member->rails[0], at * RN_IP_SIZE);
	memcpy(member->rails[0], addr->ip, RN_IP_SIZE);
}

/* Here the root's name may well resolve to loopback, so ask how other hosts have reached us. */
static void fill_in_routes(struct rn_mesh *mesh)
{
	struct rdmanode_addr here = mesh->home;
	struct rn_edge *edge;

	list_for_each_entry(edge, &mesh->edges, node)
		if (is_join(edge) && !rn_trunk_is_local(edge->channel->slot.trunk))
			here = edge->channel->slot.trunk->path.local;
	if (mesh->routed)
		set_first_rail(mesh->table->members, &here);
	list_for_each_entry(edge, &mesh->edges, node) {
		const struct rn_trunk *trunk = edge->channel->slot.trunk;

		if (is_join(edge) && edge->routed)
			set_first_rail(&mesh->table->members[edge->rank],
				       rn_trunk_is_local(trunk) ? &here : &trunk->peer);
	}
}

/* Our children on other hosts can start before the tree, and perhaps its trunk, has reached them. */
static int send_table_ahead(struct rn_mesh *mesh)
{
	size_t len = sizeof(struct rn_control) + mesh->size * sizeof(struct rn_member);
	struct rn_edge *edge;
	int err = 0;

	list_for_each_entry(edge, &mesh->edges, node)
		if (!err && is_join(edge) && !mesh->table->places[edge->rank].parent &&
		    !rn_table_same_host(mesh->table, 0, edge->rank) &&
		    len <= edge->channel->terms.max_message)
			err = rn_join_pass_table(&(struct rn_branch){ .edge = edge });
	return err;
}

void rn_root_admit(struct rn_mesh *mesh, u32 rank, const struct rn_member *member)
{
	int err;

	mesh->table->members[rank] = *member;
	if (++mesh->join.present < mesh->size)
		return;
	/* Frees the job's name for its next run. */
	rn_server_unregister(&mesh->join.server);
	fill_in_routes(mesh);
	err = rn_mesh_share_table(mesh) ?: send_table_ahead(mesh);
	if (err)
		rn_mesh_fail(mesh, err, mesh->rank);
}

static int check_ask(struct rn_edge *edge)
{
	u64 generation = le64_to_cpu(edge->heard.generation);
	struct rn_mesh *mesh = edge->mesh;
	int err = rn_auth_check_ask(edge);

	if (err == -EKEYREJECTED)
		mesh->join.wrong_key_rank = le32_to_cpu(edge->heard.from);
	if (err)
		return err;
	if (edge->heard.kind != RN_EDGE_JOIN)
		return -EPROTO;
	if (generation < mesh->join.generation)
		return -ESTALE;
	/* A rank of a later run keeps trying until this root has gone. */
	return generation > mesh->join.generation ? -ENOENT : 0;
}

void rn_root_asked(struct rn_edge *edge)
{
	struct rn_mesh *mesh = edge->mesh;
	int err = check_ask(edge);

	if (!err && mesh->state == RN_MESH_ENDED) {
		rn_edge_close(edge, &mesh->outcome);
		return;
	}
	edge->state = RN_EDGE_ANSWERED;
	err = err ?: rn_edge_accept(edge);
	if (err)
		rn_edge_refuse(edge, err);
}

/* Only from here on can the asker take a place, or fail the join. */
void rn_root_confirmed(struct rn_edge *edge, struct rn_record *message)
{
	struct rn_mesh *mesh = edge->mesh;
	struct rn_confirm confirm = {};
	int err;

	if (message->head.len == sizeof(confirm))
		rn_record_get(message, 0, &confirm, sizeof(confirm));
	err = rn_auth_check_confirm(edge, &confirm.greeting);
	if (!err && !memchr_inv(confirm.member.id, 0, RN_ID_SIZE))
		err = -EPROTO;
	if (err || mesh->join.present == mesh->size) {
		rn_edge_refuse(edge, err ?: -EEXIST);
		return;
	}

	edge->rank = le32_to_cpu(confirm.greeting.from);
	edge->routed = confirm.routed;
	rn_edge_set_up(edge);
	if (le32_to_cpu(confirm.size) != mesh->size || edge->rank >= mesh->size) {
		rn_mesh_fail(mesh, -ERANGE, edge->rank);
	} else if (rn_mesh_knows(mesh, edge->rank)) {
		rn_mesh_fail(mesh, -EEXIST, edge->rank);
	} else {
		rn_alarm_warn(mesh, le32_to_cpu(confirm.patience_ms));
		rn_root_admit(mesh, edge->rank, &confirm.member);
	}
}

/* Until the handshake is over, the root is the only rank that everyone can hear from. */
void rn_root_close_joins(struct rn_mesh *mesh)
{
	struct rn_verdict done = rn_mesh_blame(mesh, 0, mesh->rank);
	struct rn_edge *edge, *next;

	list_for_each_entry_safe(edge, next, &mesh->edges, node) {
		if (is_join(edge))
			rn_edge_close(edge, &done);
		else if (edge->state == RN_EDGE_ANSWERED)
			rn_edge_refuse(edge, -EEXIST);
		cond_resched();
	}
}

struct rn_verdict rn_root_timeout(const struct rn_mesh *mesh)
{
	u32 wrong = mesh->join.wrong_key_rank;
	struct rdmanode_missing missing = {};
	struct rn_verdict verdict;

	for (u32 rank = 0; rank < mesh->size; rank++)
		if (!rn_mesh_knows(mesh, rank))
			rn_missing_add(&missing, rank);
	verdict = rn_mesh_blame_all(mesh, -ETIMEDOUT, &missing);
	if (wrong < mesh->size && !rn_mesh_knows(mesh, wrong)) {
		verdict.status.rank = wrong;
		verdict.status.cause = EKEYREJECTED;
	}
	return verdict;
}

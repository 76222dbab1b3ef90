// SPDX-License-Identifier: GPL-2.0-only
/* The second way in, as rank 0 sees it: it admits each rank once, and makes the table. */
#include <linux/random.h>

#include "base/addr.h"
#include "mesh/mesh.h"

/* How long before a rank gives up the root does, so that the rank learns who is missing. */
#define MAX_MARGIN_MS 1000U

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
	get_random_bytes(mesh->run, sizeof(mesh->run));
	mesh->join.wrong_key_rank = RDMANODE_NO_RANK;
	server->owner = mesh->owner;
	server->request = request;
	return rn_terms_make(&server->terms, sizeof(struct rn_greeting), 1) ?:
		       rn_server_register(server);
}

void rn_root_admit(struct rn_mesh *mesh, u32 rank, const struct rdmanode_addr *host, const u8 *id)
{
	memcpy(mesh->table[rank].ip, host->ip, sizeof(host->ip));
	memcpy(mesh->table[rank].id, id, RN_ID_SIZE);
	if (++mesh->join.present < mesh->size)
		return;
	/* Frees the job's name for its next run. */
	rn_server_unregister(&mesh->join.server);
	rn_mesh_connect(mesh);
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
	if (edge->heard.kind != RN_EDGE_JOIN || !memchr_inv(edge->heard.id, 0, RN_ID_SIZE))
		return -EPROTO;
	if (generation < mesh->join.generation)
		return -ESTALE;
	/* A rank of a later run keeps trying until this root has gone. */
	return generation > mesh->join.generation ? -ENOENT : 0;
}

bool rn_root_asked(struct rn_edge *edge)
{
	struct rn_mesh *mesh = edge->mesh;
	int err = check_ask(edge);

	if (!err && mesh->state == RN_MESH_ENDED) {
		rn_edge_close(edge, &mesh->outcome);
		return false;
	}
	edge->state = RN_EDGE_ANSWERED;
	err = err ?: rn_auth_answer(edge);
	if (err)
		rn_edge_refuse(edge, err);
	return !err;
}

/* Only from here on can the asker take a place, or fail the join. */
bool rn_root_confirmed(struct rn_edge *edge, struct rn_record *message)
{
	struct rn_mesh *mesh = edge->mesh;
	struct rn_greeting confirm = {};
	u32 patience_ms;
	int err;

	if (message->head.len == sizeof(confirm))
		rn_record_get(message, 0, &confirm, sizeof(confirm));
	err = rn_auth_check_confirm(edge, &confirm);
	if (err || mesh->state != RN_MESH_JOINING) {
		rn_edge_refuse(edge, err ?: -EEXIST);
		return false;
	}

	edge->rank = le32_to_cpu(confirm.from);
	rn_edge_set_up(edge);
	if (le32_to_cpu(confirm.size) != mesh->size || edge->rank >= mesh->size) {
		rn_mesh_fail(mesh, -ERANGE, edge->rank);
	} else if (rn_mesh_knows(mesh, edge->rank)) {
		rn_mesh_fail(mesh, -EEXIST, edge->rank);
	} else {
		patience_ms = le32_to_cpu(confirm.patience_ms);
		rn_mesh_hasten(mesh, patience_ms - min(patience_ms / 8, MAX_MARGIN_MS));
		rn_root_admit(mesh, edge->rank, &edge->channel->peer, confirm.id);
	}
	return mesh->state != RN_MESH_ENDED;
}

struct rdmanode_status rn_root_timeout(const struct rn_mesh *mesh)
{
	u32 rank = mesh->join.wrong_key_rank;
	struct rdmanode_status status;

	if (rank < mesh->size && !rn_mesh_knows(mesh, rank)) {
		status = rn_mesh_blame(mesh, -ETIMEDOUT, rank);
		status.cause = EKEYREJECTED;
		return status;
	}
	for (rank = 0; rn_mesh_knows(mesh, rank);)
		rank++;
	return rn_mesh_blame(mesh, -ETIMEDOUT, rank);
}

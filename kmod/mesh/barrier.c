// SPDX-License-Identifier: GPL-2.0-only
/* The dissemination barrier. Its rounds advance here, without waking the process. */
#include "mesh/mesh.h"

u32 rn_barrier_target(const struct rn_mesh *mesh, u32 round)
{
	return (mesh->rank + (1U << round)) % mesh->size;
}

u32 rn_barrier_source(const struct rn_mesh *mesh, u32 round)
{
	return (mesh->rank + mesh->size - (1U << round)) % mesh->size;
}

/* The round in which @from tells @to, or -1. */
int rn_barrier_round(const struct rn_mesh *mesh, u32 from, u32 to)
{
	u32 distance = (to + mesh->size - from) % mesh->size;

	return is_power_of_2(distance) ? ilog2(distance) : -1;
}

int rn_barrier_token(struct rn_edge *edge, const struct rn_control *token)
{
	struct rn_mesh *mesh = edge->mesh;
	u32 round = rn_barrier_round(mesh, edge->rank, mesh->rank);
	u64 sequence = le64_to_cpu(token->sequence);

	/* No rank can be more than one barrier ahead. */
	if (le32_to_cpu(token->round) != round || sequence != mesh->rounds[round].heard ||
	    sequence > mesh->sequence + 1)
		return -EPROTO;
	mesh->rounds[round].heard++;
	return 0;
}

static int send_token(struct rn_mesh *mesh, struct rn_edge *edge)
{
	struct rn_control token = {
		.type = cpu_to_le32(RN_CONTROL_TOKEN),
		.round = cpu_to_le32(mesh->round),
		.sequence = cpu_to_le64(mesh->sequence),
	};

	if (!edge)
		return -ESHUTDOWN;
	memcpy(token.run, mesh->run, sizeof(token.run));
	return rn_edge_send(edge, &token, sizeof(token), NULL, 0);
}

/*
 * Returns true when the barrier is complete. Its tokens have then been accepted by their
 * channels, which deliver them whatever becomes of this process.
 */
bool rn_barrier_advance(struct rn_mesh *mesh)
{
	for (; mesh->round < mesh->nr_rounds; mesh->round++) {
		struct rn_round *round = &mesh->rounds[mesh->round];
		int err = mesh->token_sent ? 0 : send_token(mesh, round->out);

		if (err) {
			rn_mesh_fail(mesh, err,
				     err == -ENOMEM ? mesh->rank :
						      rn_barrier_target(mesh, mesh->round));
			return false;
		}
		mesh->token_sent = round->heard <= mesh->sequence;
		if (!mesh->token_sent)
			continue;
		if (round->in_left)
			rn_mesh_fail(mesh, -ESHUTDOWN, rn_barrier_source(mesh, mesh->round));
		return false;
	}
	mesh->round = 0;
	mesh->sequence++;
	return true;
}

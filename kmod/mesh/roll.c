// SPDX-License-Identifier: GPL-2.0-only
/*
 * The roll call. A rank knows only which of its children it waits for, so shortly before a deadline
 * the question spreads over the tree, and the answers gather at its top. Kernels answer, so a
 * stopped process is named like any other.
 */
#include "mesh/mesh.h"

static u32 listed(u32 count)
{
	return min_t(u32, count, RDMANODE_MAX_MISSING);
}

void rn_missing_add(struct rdmanode_missing *missing, u32 rank)
{
	u32 len = listed(missing->count), at = 0;

	while (at < len && missing->ranks[at] < rank)
		at++;
	if (at < len && missing->ranks[at] == rank)
		return;
	len = listed(++missing->count);
	if (at == len)
		return;
	memmove(missing->ranks + at + 1, missing->ranks + at, (len - 1 - at) * sizeof(rank));
	missing->ranks[at] = rank;
}

void rn_missing_write(struct rn_missing *wire, const struct rdmanode_missing *missing)
{
	wire->count = cpu_to_le32(missing->count);
	for (u32 i = 0; i < RDMANODE_MAX_MISSING; i++)
		wire->ranks[i] = cpu_to_le32(missing->ranks[i]);
}

void rn_missing_merge(struct rdmanode_missing *missing, const struct rn_missing *wire, u32 size)
{
	u32 count = min(le32_to_cpu(wire->count), size);

	for (u32 i = 0; i < listed(count); i++)
		if (le32_to_cpu(wire->ranks[i]) < size)
			rn_missing_add(missing, le32_to_cpu(wire->ranks[i]));
	if (missing->count >= RDMANODE_MAX_MISSING)
		missing->count = min(missing->count + count - listed(count), size);
}

static void ask(struct rn_branch *branch, const struct rn_branch *caller,
		const struct rn_call *call)
{
	/* If this fails, the branch counts as silent. */
	if (branch != caller && !branch->token)
		rn_tree_send(branch, RN_CONTROL_OVERDUE, call, NULL, 0);
}

/* @caller is the neighbour that asks, or NULL. Whoever began it gives up in @left_ms. */
void rn_roll_call(struct rn_mesh *mesh, struct rn_branch *caller, u32 phase, u32 left_ms)
{
	struct rn_call call = { .phase = cpu_to_le32(phase), .len = cpu_to_le32(left_ms) };
	u32 depth = mesh->state == RN_MESH_JOINING ? RN_MAX_DEPTH :
						     mesh->table->places[mesh->rank].depth;

	if (mesh->roll.called)
		return;
	mesh->roll.called = true;
	mesh->roll.phase = min_t(u32, phase, RDMANODE_PHASE_BROADCAST);
	ask(&mesh->parent, caller, &call);
	for (struct rn_branch *child = mesh->children; child != mesh->children_end; child++)
		ask(child, caller, &call);
	/* A rank stops waiting for a silent child before its parent stops waiting for it. */
	rn_alarm_in(mesh, RN_ALARM_CUTOFF,
		    min_t(u32, left_ms, MSEC_PER_SEC) * (2 * RN_MAX_DEPTH - depth) /
			    (2 * RN_MAX_DEPTH + 2));
}

int rn_roll_answered(struct rn_branch *child, struct rn_record *message)
{
	struct rn_mesh *mesh = child->edge->mesh;
	struct rn_missing wire;

	if (!mesh->roll.called || child->token || child->answered ||
	    message->head.len != sizeof(struct rn_control) + sizeof(wire))
		return -EPROTO;
	rn_record_get(message, sizeof(struct rn_control), &wire, sizeof(wire));
	rn_missing_merge(&mesh->roll.missing, &wire, mesh->size);
	child->answered = true;
	return 0;
}

/* Adds the ranks that this one knows to be missing. */
static void add_own_view(struct rn_mesh *mesh)
{
	struct rdmanode_missing *missing = &mesh->roll.missing;
	struct rn_edge *edge;

	if (mesh->state == RN_MESH_READY || mesh->state == RN_MESH_JOINING)
		rn_missing_add(missing, mesh->rank);
	if (mesh->state == RN_MESH_CONNECTING)
		list_for_each_entry(edge, &mesh->edges, node)
			if (edge->outgoing && edge->state != RN_EDGE_UP)
				rn_missing_add(missing, edge->rank);
	if (mesh->rank && !mesh->parent.edge) {
		/* A root that has sent the table ahead is there, and cannot reach this rank. */
		bool unreachable = mesh->join.used && !mesh->parent.rank;

		rn_missing_add(missing, unreachable ? mesh->rank : mesh->parent.rank);
	}
	for (struct rn_branch *child = mesh->children; child != mesh->children_end; child++)
		if (!child->token && !child->answered)
			rn_missing_add(missing, child->rank);
}

/* A caller's own wait also times out, and may be repeated. A collective's deadline may not. */
static void end(struct rn_mesh *mesh, enum rdmanode_phase phase)
{
	struct rn_verdict verdict =
		rn_mesh_blame_all(mesh, mesh->sequence ? -ETIME : -ETIMEDOUT, &mesh->roll.missing);

	verdict.status.phase = phase;
	rn_mesh_end(mesh, &verdict);
}

void rn_roll_advance(struct rn_mesh *mesh, bool cut_off)
{
	struct rn_missing wire;

	if (!mesh->roll.called || mesh->roll.answered || mesh->passed)
		return;
	for (struct rn_branch *child = mesh->children; child != mesh->children_end; child++)
		if (child->edge && !child->token && !child->answered && !cut_off)
			return;

	mesh->roll.answered = true;
	add_own_view(mesh);
	rn_missing_write(&wire, &mesh->roll.missing);
	if (!mesh->parent.edge ||
	    rn_tree_send(&mesh->parent, RN_CONTROL_MISSING, &mesh->call, &wire, sizeof(wire)))
		end(mesh, mesh->roll.phase);
}

/* The deadline has come, and no word from above. A parent on this host cannot be the silent one. */
void rn_roll_give_up(struct rn_mesh *mesh)
{
	if (!mesh->roll.answered)
		add_own_view(mesh);
	if (mesh->rank && !mesh->roll.missing.count &&
	    !rn_table_same_host(mesh->table, mesh->rank, mesh->parent.rank))
		rn_missing_add(&mesh->roll.missing, mesh->parent.rank);
	end(mesh, le32_to_cpu(mesh->call.phase));
}

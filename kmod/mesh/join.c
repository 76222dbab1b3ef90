// SPDX-License-Identifier: GPL-2.0-only
/* The second way in, as a rank other than the root sees it; and the table's way down the tree. */
#include "mesh/mesh.h"

/* The most entries of the table in one message. */
#define TABLE_PART 8192U

static_assert(sizeof(struct rn_control) + TABLE_PART * sizeof(struct rn_member) <=
	      RDMANODE_MAX_MESSAGE);

void rn_join_knock(struct rn_mesh *mesh)
{
	struct rn_edge *edge = rn_edge_open(mesh, RN_EDGE_JOIN, 0, 0);

	if (IS_ERR(edge))
		rn_mesh_fail(mesh, PTR_ERR(edge), mesh->rank);
}

/* Whether a root that is starting, or about to, could be behind this. */
static bool may_pass(const struct rdmanode_status *status, u32 rank)
{
	/* What the root says itself is final, but for "not yet". */
	if (status->reporter != rank)
		return status->error == ENOENT;

	switch (status->error) {
	case ENOENT:
	case ECONNREFUSED:
	case ECONNRESET:
	case EBUSY:
	case EHOSTUNREACH:
	case EHOSTDOWN:
	case ETIMEDOUT:
		return true;
	default:
		return false;
	}
}

void rn_join_refused(struct rn_mesh *mesh, const struct rn_verdict *verdict)
{
	int error = verdict->status.error;

	if (!may_pass(&verdict->status, mesh->rank)) {
		rn_mesh_end(mesh, verdict);
		return;
	}
	if (mesh->join.elsewhere && (error == EHOSTUNREACH || error == ETIMEDOUT)) {
		rn_mesh_fail(mesh, -EHOSTUNREACH, 0);
		return;
	}
	mesh->join.last_err = -error;
	rn_mesh_retry_later(mesh);
}

int rn_join_answered(struct rn_edge *edge)
{
	struct rn_mesh *mesh = edge->mesh;
	struct rn_confirm confirm = {
		.member = mesh->self,
		.size = cpu_to_le32(mesh->size),
		.patience_ms = cpu_to_le32(rn_alarm_left_ms(mesh, RN_ALARM_DEADLINE)),
		.routed = cpu_to_le32(mesh->routed),
	};

	mesh->join.confirmed = true;
	memcpy(mesh->run, edge->heard.run, sizeof(mesh->run));
	rn_auth_confirm(edge, &confirm.greeting);
	return rn_edge_send(edge, &confirm, sizeof(confirm), NULL, 0);
}

/* Once the root has answered, it is the one that knows who is missing, and it tells us first. */
struct rn_verdict rn_join_timeout(const struct rn_mesh *mesh)
{
	struct rn_verdict verdict;

	if (mesh->join.confirmed)
		return rn_mesh_blame(mesh, -ETIMEDOUT, RDMANODE_NO_RANK);
	verdict = rn_mesh_blame(mesh, -ETIMEDOUT, 0);
	verdict.status.cause = -mesh->join.last_err;
	return verdict;
}

/* Our parent has the table. If this host has it too, it need not be sent. */
void rn_join_find_table(struct rn_mesh *mesh)
{
	u8 id[RN_MAC_SIZE];

	if (!mesh->table && !rn_auth_derive(mesh, "table", 0, id))
		mesh->table = rn_table_find(mesh->owner, id, mesh->size);
}

int rn_join_pass_table(struct rn_branch *child)
{
	struct rn_mesh *mesh = child->edge->mesh;
	int err = 0;

	for (u32 at = 0; at < mesh->size && !err; at += TABLE_PART)
		err = rn_tree_send(child, RN_CONTROL_TABLE, &mesh->call, mesh->table->members + at,
				   min(mesh->size - at, TABLE_PART) * sizeof(struct rn_member));
	return err;
}

int rn_join_take_table(struct rn_mesh *mesh, struct rn_record *message)
{
	u32 count = min(mesh->size - mesh->join.present, TABLE_PART);
	u32 len = count * sizeof(struct rn_member);

	/* It may come from the root and by the tree. */
	if (mesh->table && mesh->table->places)
		return 0;
	if (mesh->state != RN_MESH_JOINING || message->head.len != sizeof(struct rn_control) + len)
		return -EPROTO;
	mesh->table = mesh->table ?: rn_table_create(mesh->owner, mesh->size);
	if (!mesh->table)
		return -ENOMEM;
	rn_record_get(message, sizeof(struct rn_control), mesh->table->members + mesh->join.present,
		      len);
	for (; count; count--)
		if (!rn_mesh_knows(mesh, mesh->join.present++))
			return -EPROTO;
	return mesh->join.present == mesh->size ? rn_mesh_share_table(mesh) : 0;
}

// SPDX-License-Identifier: GPL-2.0-only
/* The second way in, as a rank other than the root sees it; and the table's way down the tree. */
#include <linux/random.h>

#include "base/module.h"
#include "mesh/mesh.h"

#define MIN_BACKOFF_MS 4U
#define MAX_BACKOFF_MS 500U

void rn_join_knock(struct rn_mesh *mesh)
{
	struct rn_edge *edge = rn_edge_open(mesh, RN_EDGE_JOIN, 0);

	if (IS_ERR(edge))
		rn_mesh_fail(mesh, PTR_ERR(edge), mesh->rank);
}

void rn_join_retry(struct work_struct *work)
{
	struct rn_mesh *mesh = container_of(work, struct rn_mesh, join.retry.work);

	guard(mutex)(&mesh->lock);
	if (mesh->state == RN_MESH_JOINING)
		rn_join_knock(mesh);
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

void rn_join_refused(struct rn_mesh *mesh, const struct rdmanode_status *status)
{
	u32 ms = clamp(2 * mesh->join.backoff_ms, MIN_BACKOFF_MS, MAX_BACKOFF_MS);

	if (!may_pass(status, mesh->rank)) {
		rn_mesh_end(mesh, status);
		return;
	}
	mesh->join.last_err = -status->error;
	mesh->join.backoff_ms = ms;
	queue_delayed_work(rn_wq, &mesh->join.retry,
			   msecs_to_jiffies(ms / 2 + get_random_u32() % (ms / 2)));
}

int rn_join_answered(struct rn_edge *edge)
{
	struct rn_mesh *mesh = edge->mesh;
	long left = clamp_t(long, mesh->deadline - jiffies, 0, msecs_to_jiffies(INT_MAX));

	mesh->join.present = 1;
	memcpy(mesh->run, edge->heard.run, sizeof(mesh->run));
	return rn_auth_confirm(edge, jiffies_to_msecs(left));
}

/* Once the root has answered, it is the one that knows who is missing, and it tells us first. */
struct rdmanode_status rn_join_timeout(const struct rn_mesh *mesh)
{
	struct rdmanode_status status;

	if (mesh->join.present)
		return rn_mesh_blame(mesh, -ETIMEDOUT, RDMANODE_NO_RANK);
	status = rn_mesh_blame(mesh, -ETIMEDOUT, 0);
	status.cause = -mesh->join.last_err;
	return status;
}

/* The tree is binomial, and so lies on the barrier's channels: a parent lacks the top bit. */
static bool is_parent(u32 parent, u32 child)
{
	return child && parent == child - rounddown_pow_of_two(child);
}

/* Sends the table on a channel that has just opened, if it leads to a child. */
int rn_join_pass_table(struct rn_edge *edge)
{
	struct rn_control head = { .type = cpu_to_le32(RN_CONTROL_TABLE) };
	struct rn_mesh *mesh = edge->mesh;

	if (!mesh->join.used || edge->kind != RN_EDGE_CONTROL || !is_parent(mesh->rank, edge->rank))
		return 0;
	memcpy(head.run, mesh->run, sizeof(head.run));
	return rn_edge_send(edge, &head, sizeof(head), mesh->table,
			    mesh->size * sizeof(*mesh->table));
}

int rn_join_take_table(struct rn_edge *edge, struct rn_record *message)
{
	struct rn_mesh *mesh = edge->mesh;
	u32 len = mesh->size * sizeof(*mesh->table);

	if (mesh->state != RN_MESH_JOINING || !is_parent(edge->rank, mesh->rank) ||
	    message->head.len != sizeof(struct rn_control) + len)
		return -EPROTO;
	rn_record_get(message, sizeof(struct rn_control), mesh->table, len);
	for (u32 rank = 0; rank < mesh->size; rank++)
		if (!rn_mesh_knows(mesh, rank))
			return -EPROTO;
	rn_mesh_connect(mesh);
	return 0;
}

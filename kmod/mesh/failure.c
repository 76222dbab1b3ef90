// SPDX-License-Identifier: GPL-2.0-only
/* What the end of a channel means, and how a mesh ends. */
#include "base/status.h"
#include "direct/hub.h"
#include "mesh/mesh.h"

static enum rdmanode_phase phase_of(const struct rn_mesh *mesh)
{
	if (mesh->state < RN_MESH_JOINING)
		return RDMANODE_PHASE_GATHER;
	if (mesh->state == RN_MESH_JOINING)
		return RDMANODE_PHASE_JOIN;
	return mesh->state == RN_MESH_READY ? RDMANODE_PHASE_ESTABLISHED :
					      le32_to_cpu(mesh->call.phase);
}

/* A failure that this rank has seen for itself. */
struct rn_verdict rn_mesh_blame(const struct rn_mesh *mesh, int err, u32 rank)
{
	struct rdmanode_addr addr = rn_rail_address(mesh, rank, 0);
	struct rn_verdict verdict = { .status = rn_status(err, phase_of(mesh), &addr) };

	verdict.status.rank = rank;
	verdict.status.reporter = mesh->rank;
	return verdict;
}

struct rn_verdict rn_mesh_blame_all(const struct rn_mesh *mesh, int err,
				    const struct rdmanode_missing *missing)
{
	struct rn_verdict verdict =
		rn_mesh_blame(mesh, err, missing->count ? missing->ranks[0] : RDMANODE_NO_RANK);

	verdict.missing = *missing;
	return verdict;
}

/* The first end sticks. Every peer hears it in the close of each channel. */
void rn_mesh_end(struct rn_mesh *mesh, const struct rn_verdict *verdict)
{
	struct rdmanode_report report = { .status = verdict->status };
	const struct rdmanode_missing *missing = &mesh->outcome.missing;

	if (mesh->state == RN_MESH_ENDED)
		return;
	mesh->outcome = *verdict;
	rn_mesh_move(mesh, RN_MESH_ENDED);
	mesh->alarms = 0;
	rn_edge_close_all(mesh, &mesh->outcome);
	rn_queue_end(&mesh->object->queue, &report, missing, missing->count ? sizeof(*missing) : 0);
	/* Last, so that whoever hears it from a connection finds the mesh ended. */
	rn_rail_end_all(mesh, &report.status);
}

void rn_mesh_fail(struct rn_mesh *mesh, int err, u32 rank)
{
	struct rn_verdict verdict = rn_mesh_blame(mesh, err, rank);

	rn_mesh_end(mesh, &verdict);
}

/* Returns its length. */
u32 rn_notice_make(struct rn_notice *notice, const struct rn_verdict *verdict)
{
	const struct rdmanode_status *status = &verdict->status;

	notice->reason = cpu_to_le32(rn_reason(-status->error));
	notice->cause = cpu_to_le32(rn_reason(-status->cause));
	notice->phase = cpu_to_le32(status->phase);
	notice->rank = cpu_to_le32(status->rank);
	notice->reporter = cpu_to_le32(status->reporter);
	if (!verdict->missing.count)
		return offsetof(struct rn_notice, missing);
	rn_missing_write(&notice->missing, &verdict->missing);
	return sizeof(*notice);
}

/* Whether it ended over a shortage on this host. */
static bool is_own_fault(const struct rn_edge *edge)
{
	int error = edge->status.error;

	return edge->cut && (error == ENOMEM || error == EDQUOT || error == ENOSPC);
}

/* What the peer said as it closed or, if it said nothing, that it is the one that failed. */
static struct rn_verdict read_end(const struct rn_edge *edge)
{
	const struct rn_notice *notice = &edge->notice;
	struct rn_verdict verdict;

	if (!edge->has_notice) {
		verdict = rn_mesh_blame(edge->mesh, -edge->status.error ?: -ECONNRESET,
					is_own_fault(edge) ? edge->mesh->rank : edge->rank);
		verdict.status.transport = edge->status.transport;
		if (edge->kind == RN_EDGE_RAIL)
			verdict.status.peer = edge->status.peer;
		return verdict;
	}

	verdict = rn_mesh_blame(edge->mesh, rn_reason_errno(le32_to_cpu(notice->reason)),
				le32_to_cpu(notice->rank));
	verdict.status.cause = -rn_reason_errno(le32_to_cpu(notice->cause));
	verdict.status.reporter = le32_to_cpu(notice->reporter);
	/* Only a disagreement on the size can involve a rank beyond ours. */
	if (verdict.status.error != ERANGE) {
		if (verdict.status.rank >= edge->mesh->size)
			verdict.status.rank = RDMANODE_NO_RANK;
		if (verdict.status.reporter >= edge->mesh->size)
			verdict.status.reporter = RDMANODE_NO_RANK;
	}
	if (le32_to_cpu(notice->phase) <= RDMANODE_PHASE_BROADCAST)
		verdict.status.phase = le32_to_cpu(notice->phase);
	rn_missing_merge(&verdict.missing, &notice->missing, edge->mesh->size);
	return verdict;
}

/*
 * The other end is gone, and blames nobody. That is no failure until a collective needs it. If it
 * was not there to say so, it may as well have died.
 */
static void note_leave(struct rn_edge *edge)
{
	struct rn_branch *branch = rn_edge_branch(edge);
	struct rn_mesh *mesh = edge->mesh;
	bool said = edge->state != RN_EDGE_MISSED || rn_peer_said_leave(mesh, edge->rank);
	int how = said ? -ESHUTDOWN : -ENOENT;
	struct rn_verdict verdict = rn_mesh_blame(mesh, how, edge->rank);

	if (mesh->state < RN_MESH_MEETING) {
		rn_mesh_end(mesh, &verdict);
		return;
	}
	if (edge->kind == RN_EDGE_DATA && rn_peer_drop(edge, how)) {
		rn_mesh_fail(mesh, -ENOMEM, mesh->rank);
		return;
	}
	if (edge->hub)
		rn_pair_end(edge->hub, &verdict.status);
	else if (edge->kind != RN_EDGE_JOIN)
		rn_rail_note_leave(mesh, edge->rank, how);
	if (branch)
		branch->left = true;
	rn_edge_close(edge, NULL);
}

/*
 * Ends the mesh in @ms at the latest. A rank whose server is gone may have left over another's
 * failure, whose notice is then on its way; and the last messages of a rank that died may be too.
 */
static void suspect(struct rn_mesh *mesh, const struct rn_verdict *verdict, u32 ms)
{
	rn_alarm_in(mesh, RN_ALARM_VERDICT, ms);
	if (!mesh->suspect.status.error)
		mesh->suspect = *verdict;
}

static void close_rail(struct rn_edge *edge, const struct rn_verdict *verdict)
{
	rn_pair_end(edge->hub, &verdict->status);
	rn_edge_close(edge, NULL);
}

/* Whether the rank may have died after the collective. The tree brings both, in their order. */
static bool may_have_finished(const struct rn_mesh *mesh, const struct rn_verdict *verdict)
{
	return (mesh->state == RN_MESH_MEETING || mesh->state == RN_MESH_COLLECTING) &&
	       !mesh->tree_failed && verdict->status.error == ECONNRESET;
}

static void note_failure(struct rn_edge *edge, const struct rn_verdict *verdict)
{
	struct rn_mesh *mesh = edge->mesh;
	bool running = rn_mesh_is_running(mesh);
	struct rn_verdict first = running && mesh->suspect.status.error ? mesh->suspect : *verdict;
	u32 patience_ms = 0;

	mesh->tree_failed |= edge->kind == RN_EDGE_TREE;
	if (edge->kind == RN_EDGE_DATA)
		rn_peer_drop(edge, 0);
	if (running && first.status.error == ECONNRESET)
		patience_ms = rn_peer_patience_ms(mesh, first.status.rank);
	/* An edge that stays unanswered keeps the handshake from going further. */
	if (edge->state == RN_EDGE_OPENING && !edge->has_notice) {
		suspect(mesh, verdict, RN_GRACE_MS);
	} else if (patience_ms) {
		suspect(mesh, &first, patience_ms);
	} else if (may_have_finished(mesh, &first)) {
		suspect(mesh, &first, RN_GRACE_MS);
	} else {
		/* A rank that gave up first knows less than the root. */
		if (mesh->state == RN_MESH_JOINING && !mesh->rank &&
		    first.status.error == ETIMEDOUT)
			first = rn_root_timeout(mesh);
		rn_mesh_end(mesh, &first);
	}
}

/*
 * An open has failed, and not by the rank's word. A rank of a sub-mesh may not have come yet. One
 * of a running mesh is gone, unless the tree soon brings word of its death.
 */
static bool note_miss(struct rn_edge *edge, const struct rn_verdict *verdict)
{
	struct rn_mesh *mesh = edge->mesh;
	int error = verdict->status.error;
	bool absent = error == ENOENT || error == ECONNREFUSED;

	if (mesh->state == RN_MESH_CONNECTING && mesh->sub && absent) {
		rn_mesh_retry_later(mesh);
	} else if (rn_mesh_is_running(mesh) && absent) {
		rn_alarm_in(mesh, RN_ALARM_RETRY, RN_GRACE_MS);
	} else if (edge->hub) {
		close_rail(edge, verdict);
		return true;
	} else {
		return false;
	}
	edge->state = RN_EDGE_MISSED;
	edge->missed_at = jiffies;
	return true;
}

void rn_edge_ended(struct rn_edge *edge)
{
	struct rn_verdict verdict = read_end(edge);
	bool opening = edge->state == RN_EDGE_OPENING;
	struct rn_mesh *mesh = edge->mesh;

	/* Its notice counts once its ask has been checked. */
	if (edge->held)
		return;
	if (!edge->outgoing && edge->state != RN_EDGE_UP) {
		rn_edge_close(edge, NULL);
	} else if (opening && edge->kind == RN_EDGE_JOIN) {
		/* A root that has not proved itself cannot have left. */
		if (!verdict.status.error)
			verdict = rn_mesh_blame(mesh, -ECONNRESET, 0);
		rn_edge_close(edge, NULL);
		rn_join_refused(mesh, &verdict);
	} else if (!verdict.status.error) {
		note_leave(edge);
	} else if (!opening && edge->cut && edge->hub && edge->said.rail) {
		close_rail(edge, &verdict);
	} else if (!opening || edge->has_notice || !note_miss(edge, &verdict)) {
		note_failure(edge, &verdict);
	}
}

static void reopen(struct rn_edge *edge)
{
	struct rn_mesh *mesh = edge->mesh;
	struct rn_edge *fresh = rn_edge_open(mesh, edge->kind, edge->rank, 0);

	mesh->opening--;
	rn_edge_close(edge, NULL);
	if (IS_ERR(fresh))
		rn_mesh_fail(mesh, PTR_ERR(fresh), mesh->rank);
}

void rn_edge_retry_all(struct rn_mesh *mesh)
{
	struct rn_edge *edge, *next;

	rn_rail_seek_askers(mesh);
	list_for_each_entry_safe(edge, next, &mesh->edges, node) {
		unsigned long due = edge->missed_at + msecs_to_jiffies(RN_GRACE_MS);

		if (edge->state != RN_EDGE_MISSED)
			continue;
		if (mesh->state == RN_MESH_CONNECTING)
			reopen(edge);
		else if (mesh->suspect.status.error)
			return;
		else if (time_before(jiffies, due))
			rn_alarm_by(mesh, RN_ALARM_RETRY, due);
		else
			note_leave(edge);
		if (mesh->state == RN_MESH_ENDED)
			return;
	}
}

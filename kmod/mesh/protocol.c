// SPDX-License-Identifier: GPL-2.0-only
/* What a greeting, a message or a close on one of its channels means to a rank. */
#include "mesh/mesh.h"

/* How long a verdict is held back, at most. See suspect(). */
#define GRACE_MS 500

/* Ends the mesh, which closes every edge. */
static bool fail(struct rn_edge *edge, int err)
{
	struct rn_mesh *mesh = edge->mesh;

	rn_mesh_fail(mesh, err, err == -ENOMEM ? mesh->rank : edge->rank);
	return false;
}

/* Each rank opens one channel of a kind to us at most, so a replayed ask finds its place taken. */
static int claim_place(struct rn_edge *edge)
{
	struct rn_mesh *mesh = edge->mesh;
	u32 from = le32_to_cpu(edge->heard.from);
	int round;

	if (from >= mesh->size || le32_to_cpu(edge->heard.to) != mesh->rank ||
	    memcmp(edge->heard.run, mesh->run, sizeof(mesh->run)))
		return -ESTALE;

	switch (edge->heard.kind) {
	case RN_EDGE_DATA:
		if (mesh->peers[from].from)
			return -EEXIST;
		mesh->peers[from].from = rn_channel_get(edge->channel);
		mesh->peers[from].sending = true;
		rn_terms_limit(&edge->channel->terms, &mesh->data_terms);
		edge->for_reader = true;
		break;
	case RN_EDGE_CONTROL:
		round = rn_barrier_round(mesh, from, mesh->rank);
		if (round < 0 || mesh->rounds[round].in_seen)
			return -EEXIST;
		mesh->rounds[round].in_seen = true;
		break;
	default:
		return -EPROTO;
	}
	edge->kind = edge->heard.kind;
	edge->rank = from;
	return 0;
}

static bool asked(struct rn_edge *edge)
{
	struct rn_mesh *mesh = edge->mesh;
	int err;

	if (mesh->state == RN_MESH_ENDED) {
		rn_edge_close(edge, &mesh->outcome);
		return false;
	}
	edge->held = mesh->state < RN_MESH_JOINING;
	if (edge->held)
		return true;

	err = rn_auth_check_ask(edge) ?: claim_place(edge);
	if (err) {
		rn_edge_refuse(edge, err);
		return false;
	}
	rn_edge_set_up(edge);
	err = rn_auth_answer(edge);
	return !err || fail(edge, err);
}

static bool answered(struct rn_edge *edge)
{
	int err = rn_auth_check_answer(edge);

	if (err)
		return fail(edge, err);
	rn_edge_set_up(edge);
	if (edge->kind == RN_EDGE_JOIN) {
		err = rn_join_answered(edge);
	} else {
		edge->mesh->opening--;
		err = rn_join_pass_table(edge);
	}
	return !err || fail(edge, err);
}

bool rn_edge_greeted(struct rn_edge *edge)
{
	if (edge->outgoing)
		return answered(edge);
	return edge->kind == RN_EDGE_JOIN ? rn_root_asked(edge) : asked(edge);
}

static int control_message(struct rn_edge *edge, struct rn_record *message)
{
	struct rn_control control;

	if (edge->outgoing || edge->kind != RN_EDGE_CONTROL || message->head.len < sizeof(control))
		return -EPROTO;
	rn_record_get(message, 0, &control, sizeof(control));
	if (memcmp(control.run, edge->mesh->run, sizeof(control.run)))
		return -EPROTO;
	rn_channel_consumed(edge->channel, rn_message_cost(message->head.len), 0);

	switch (le32_to_cpu(control.type)) {
	case RN_CONTROL_TOKEN:
		return rn_barrier_token(edge, &control);
	case RN_CONTROL_TABLE:
		return rn_join_take_table(edge, message);
	default:
		return -EPROTO;
	}
}

bool rn_edge_message(struct rn_edge *edge, struct rn_record *message)
{
	struct rn_mesh *mesh = edge->mesh;
	int err;

	if (edge->state == RN_EDGE_ANSWERED)
		return rn_root_confirmed(edge, message);
	err = control_message(edge, message);
	return err ? fail(edge, err) : mesh->state != RN_MESH_ENDED;
}

/* What the peer said as it closed or, if it said nothing, that it is the one that failed. */
static struct rdmanode_status verdict(const struct rn_edge *edge)
{
	const struct rn_notice *notice = &edge->notice;
	struct rdmanode_status status;

	if (!edge->has_notice) {
		status = rn_mesh_blame(edge->mesh, -edge->status.error ?: -ECONNRESET, edge->rank);
		status.transport = edge->status.transport;
		return status;
	}

	status = rn_mesh_blame(edge->mesh, rn_reason_errno(le32_to_cpu(notice->reason)),
			       le32_to_cpu(notice->rank));
	status.cause = -rn_reason_errno(le32_to_cpu(notice->cause));
	status.reporter = le32_to_cpu(notice->reporter);
	if (le32_to_cpu(notice->phase) <= RDMANODE_PHASE_BARRIER)
		status.phase = le32_to_cpu(notice->phase);
	return status;
}

/* The other end closed cleanly. That is no failure until a barrier needs it. */
static int note_leave(struct rn_edge *edge)
{
	struct rn_mesh *mesh = edge->mesh;
	struct rn_record *record;

	if (edge->state != RN_EDGE_UP || mesh->state < RN_MESH_MEETING)
		return -ESHUTDOWN;

	if (edge->kind == RN_EDGE_CONTROL && edge->outgoing) {
		mesh->rounds[rn_barrier_round(mesh, mesh->rank, edge->rank)].out = NULL;
	} else if (edge->kind == RN_EDGE_CONTROL) {
		mesh->rounds[rn_barrier_round(mesh, edge->rank, mesh->rank)].in_left = true;
	} else if (edge->for_reader) {
		record = rn_record_create(mesh->owner, RDMANODE_SHUTDOWN, 0, GFP_KERNEL);
		if (!record)
			return -ENOMEM;
		record->head.rank = edge->rank;
		rn_queue_push(&mesh->object->queue, record);
	}
	rn_edge_close(edge, NULL);
	return 0;
}

/*
 * Ends the mesh shortly. A rank whose server is gone may have left over another's failure, whose
 * notice is then on its way; and the last messages of a rank that died may be too.
 */
static void suspect(struct rn_mesh *mesh, const struct rdmanode_status *status)
{
	if (mesh->suspect.error)
		return;
	rn_mesh_hasten(mesh, GRACE_MS);
	mesh->suspect = *status;
}

static void note_failure(struct rn_edge *edge, const struct rdmanode_status *status)
{
	struct rn_mesh *mesh = edge->mesh;
	bool running = mesh->state == RN_MESH_READY || mesh->state == RN_MESH_BARRIER;
	struct rdmanode_status first = running && mesh->suspect.error ? mesh->suspect : *status;

	/* An edge that stays unanswered keeps the handshake from going further. */
	if (edge->state == RN_EDGE_OPENING && !edge->has_notice) {
		suspect(mesh, status);
	} else if (running && first.error == ECONNRESET && first.rank < mesh->size &&
		   mesh->peers[first.rank].sending) {
		suspect(mesh, &first);
	} else {
		/* A rank that gave up first knows less than the root. */
		if (mesh->state == RN_MESH_JOINING && !mesh->rank && first.error == ETIMEDOUT)
			first = rn_root_timeout(mesh);
		rn_mesh_end(mesh, &first);
	}
}

void rn_edge_ended(struct rn_edge *edge)
{
	struct rdmanode_status status = verdict(edge);
	struct rn_mesh *mesh = edge->mesh;
	int err;

	if (edge->for_reader)
		mesh->peers[edge->rank].sending = false;

	if (!edge->outgoing && edge->state != RN_EDGE_UP) {
		rn_edge_close(edge, NULL);
	} else if (!status.error) {
		err = note_leave(edge);
		if (err)
			fail(edge, err);
	} else if (edge->state == RN_EDGE_OPENING && edge->kind == RN_EDGE_JOIN) {
		rn_edge_close(edge, NULL);
		rn_join_refused(mesh, &status);
	} else {
		note_failure(edge, &status);
	}
}

// SPDX-License-Identifier: MIT
/* QP connections between ranks: all are made, then all are offered, and then driven together. */
#include "mesh.h"

/* Nothing is held back for more than this share of the timeout. */
#define TIMEOUT_SHARE 8

/* One call of rdmanode_mesh_connect(). */
struct call {
	struct rdmanode **connections;
	struct rdmanode *mesh;
	const uint32_t *ranks;
	size_t count;
	const struct rdmanode_options *options;
	struct rn_deadline deadline;
	int64_t begun_ms;
	struct rdmanode_cmd_member rail;
	struct rdmanode *culprit; /* explains a failure */
};

static uint32_t rank_at(const struct call *call, size_t index)
{
	return call->ranks ? call->ranks[index] : index;
}

static int check(const struct call *call)
{
	const struct rdmanode_options *options = call->options;
	uint32_t size = rdmanode_size(call->mesh);

	if (!size)
		return -EBADFD;
	if (!call->ranks && call->count != size)
		return rn_fail(options->result, -EINVAL, "with no list, the count must be %u",
			       size);
	for (size_t i = 0; i < call->count; i++)
		if (rank_at(call, i) >= size)
			return rn_fail(options->result, -ERANGE,
				       "rank %u is out of range: the size is %u", rank_at(call, i),
				       size);
	if (options->rail >= RDMANODE_MAX_RAILS)
		return rn_fail(options->result, -ERANGE, "rails are from 0 to %u",
			       RDMANODE_MAX_RAILS - 1);
	if (options->verbs.qp &&
	    (call->count != 1 || rank_at(call, 0) == rdmanode_rank(call->mesh)))
		return rn_fail(options->result, -EINVAL, "a QP of yours serves one other rank");
	if (options->data_len > RDMANODE_MAX_DIRECT_DATA)
		return rn_fail(options->result, -EMSGSIZE,
			       "too much private data: the limit is %u bytes",
			       RDMANODE_MAX_DIRECT_DATA);
	return rn_check_tuning(options);
}

static int lacks_rail(const struct call *call, uint32_t rank)
{
	return rn_fail(call->options->result, -ENXIO, "rank %u has no rail %u", rank,
		       call->options->rail);
}

/* On iWARP the kernel may start the QP before the first event, so it must have left RESET. */
static int prepare_for_iwarp(struct rn_connection *connection, uint32_t port)
{
	connection->steps[0] = (struct ib_uverbs_qp_attr){
		.qp_attr_mask = IBV_QP_STATE | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
		.qp_state = IBV_QPS_INIT,
		.port_num = port,
	};
	connection->nr_steps = 1;
	return rn_qp_apply_steps(connection);
}

/* A connection with its QP, and as yet no descriptor. */
static int make(const struct call *call, struct rdmanode **object,
		const struct rdmanode_options *options)
{
	int err = rn_wrap(object, -1, RDMANODE_CONNECTION, options);

	err = err ?: rn_connection_attach(*object, call->mesh, options);
	if (err)
		return err;
	(*object)->nonblocking = true;
	(*object)->connection->device = call->rail.device;
	/* Until it is offered, a QP of the caller's is left as it is. */
	(*object)->connection->stopped = true;
	err = rn_qp_create(*object);
	if (!err && rn_is_iwarp(rdmanode_context(*object)))
		err = prepare_for_iwarp((*object)->connection, call->rail.port);
	return err;
}

static int make_twin(const struct call *call, struct rn_connection *near)
{
	struct rdmanode_options far = *call->options;

	far.verbs.send_cq = near->qp->send_cq;
	far.verbs.recv_cq = near->qp->recv_cq;
	return make(call, &near->twin, &far);
}

/* Before any rank hears of them, so that a failure here leaves the counts in step. */
static int make_all(struct call *call)
{
	uint32_t own = rdmanode_rank(call->mesh);
	int err = rn_own_rail(call->mesh, call->options->rail, &call->rail);

	if (err == -ENXIO)
		return lacks_rail(call, own);
	for (size_t i = 0; i < call->count && !err; i++) {
		err = make(call, &call->connections[i], call->options);
		if (!err && rank_at(call, i) == own)
			err = make_twin(call, call->connections[i]->connection);
		if (err && call->connections[i])
			call->culprit = call->connections[i];
	}
	return err;
}

static int offer(const struct call *call, struct rdmanode *object, uint32_t rank, uint32_t flags)
{
	const struct ibv_qp *qp = rdmanode_qp(object);
	struct rdmanode_cmd_pair args = {
		.flags = flags | RDMANODE_FD_NONBLOCK | (qp->srq ? RDMANODE_OFFER_SRQ : 0),
		.timeout_ms = rn_left(&call->deadline),
		.qp_num = qp->qp_num,
		.data_len = call->options->data_len,
		.data = (uintptr_t)call->options->data,
		.rank = rank,
		.rail = call->options->rail,
		.tuning = call->options->tuning,
	};
	int fd = rn_command(call->mesh, RDMANODE_CMD_PAIR, &args);

	if (fd < 0)
		return fd == -ENXIO ? lacks_rail(call, rank) : fd;
	object->fd = fd;
	object->connection->stopped = false;
	object->more = flags & RDMANODE_CMD_MORE;
	return rn_pairing_tie(object, call->mesh);
}

/* No other process has a part in this, so it is taken at once as far as its last event. */
static int offer_to_self(struct call *call, struct rdmanode *object, uint32_t rank)
{
	struct rdmanode *ends[] = { object, object->connection->twin };
	int err = offer(call, ends[0], rank, 0) ?: offer(call, ends[1], rank, RDMANODE_PAIR_FAR);

	err = err ?: rn_drive(ends, 2, RDMANODE_ACCEPTED, 0, &call->culprit);
	return err ?: rn_drive(ends + 1, 1, RDMANODE_ESTABLISHED, 0, &call->culprit);
}

static int offer_all(struct call *call)
{
	int err = 0;

	for (size_t i = 0; i < call->count && !err; i++) {
		struct rdmanode *object = call->connections[i];

		err = object->connection->twin ?
			      offer_to_self(call, object, rank_at(call, i)) :
			      offer(call, object, rank_at(call, i), RDMANODE_CMD_MORE);
	}
	return err;
}

static int establish_all(struct call *call)
{
	/* The other ranks need about as long to make their QPs as this one did. */
	int patience_ms = (int)(rn_now_ms() - call->begun_ms), left = rn_left(&call->deadline);
	int err;

	if (left >= 0 && left / TIMEOUT_SHARE < patience_ms)
		patience_ms = left / TIMEOUT_SHARE;
	err = rn_flush_last(call->mesh, patience_ms);
	if (err)
		return err;
	return rn_drive(call->connections, call->count, RDMANODE_ESTABLISHED, patience_ms,
			&call->culprit);
}

/* A timeout names every rank that had not come as far as the culprit should have. */
static void name_missing(const struct call *call, struct rdmanode_result *result)
{
	struct rdmanode_missing *missing = &result->missing;
	bool absent[RDMANODE_MAX_RANKS] = {};

	for (size_t i = 0; i < call->count; i++)
		if (call->connections[i]->connection->heard <= call->culprit->connection->heard)
			absent[rank_at(call, i)] = true;
	for (uint32_t rank = 0; rank < RDMANODE_MAX_RANKS; rank++) {
		if (absent[rank] && missing->count < RDMANODE_MAX_MISSING)
			missing->ranks[missing->count] = rank;
		missing->count += absent[rank];
	}
	rn_append_missing(result);
}

int rdmanode_mesh_connect(struct rdmanode **connections, struct rdmanode *mesh,
			  const uint32_t *ranks, size_t count,
			  const struct rdmanode_options *options, int timeout_ms)
{
	struct call call = {
		.connections = connections,
		.mesh = mesh,
		.ranks = ranks,
		.count = count,
		.options = rn_options(options),
		.deadline = rn_deadline(timeout_ms),
		.begun_ms = rn_now_ms(),
		.culprit = mesh,
	};
	struct rdmanode_result *result = call.options->result;
	bool waits = !(call.options->flags & RDMANODE_NONBLOCK);
	bool holds = !waits && call.options->flags & RDMANODE_MORE;
	int err;

	for (size_t i = 0; i < count; i++)
		connections[i] = NULL;
	err = check(&call) ?: make_all(&call) ?: offer_all(&call);
	if (!err && !holds)
		err = waits ? establish_all(&call) : rdmanode_flush(mesh);

	if (err && result && !result->text[0]) {
		rdmanode_explain(call.culprit, err, result);
		if (err == -ETIMEDOUT && call.culprit != mesh && call.culprit->fd >= 0)
			name_missing(&call, result);
	}
	for (size_t i = 0; i < count; i++) {
		if (err) {
			rdmanode_close(connections[i]);
			connections[i] = NULL;
		} else {
			connections[i]->nonblocking = !waits;
			connections[i]->more = holds ? RDMANODE_CMD_MORE : 0;
		}
	}
	return err;
}

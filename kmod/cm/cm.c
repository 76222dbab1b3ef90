// SPDX-License-Identifier: GPL-2.0-only
/* The state machine of one RDMA-CM connection. */
#include <linux/wait_bit.h>
#include <rdma/ib_cm.h>

#include "base/addr.h"
#include "base/module.h"
#include "base/status.h"
#include "cm/transport.h"

/* For each of the address and the route. The connection's own deadline may come sooner. */
#define RESOLVE_TIMEOUT_MS 10000

/* What can happen, in the order in which it can. Each is posted at most once. */
enum input {
	INPUT_RESOLVED,
	INPUT_REQUESTED,
	INPUT_ACCEPTED,
	INPUT_DATA,
	INPUT_ESTABLISHED,
	INPUT_END,
};

static const enum rdmanode_phase phases[] = {
	[RN_CM_RESOLVING] = RDMANODE_PHASE_RESOLVE,
	[RN_CM_RESOLVED] = RDMANODE_PHASE_CONNECT,
	[RN_CM_CONNECTING] = RDMANODE_PHASE_CONNECT,
	[RN_CM_ACCEPTED] = RDMANODE_PHASE_CONNECT,
	[RN_CM_REQUESTED] = RDMANODE_PHASE_ACCEPT,
	[RN_CM_ACCEPTING] = RDMANODE_PHASE_ACCEPT,
	[RN_CM_ESTABLISHED] = RDMANODE_PHASE_ESTABLISHED,
	[RN_CM_DISCONNECTING] = RDMANODE_PHASE_SHUTDOWN,
};

static atomic_t unreleased;

static void keep_said(struct rn_cm *cm, const struct rdma_conn_param *param)
{
	cm->said.responder_resources = param->responder_resources;
	cm->said.initiator_depth = param->initiator_depth;
	if (param->private_data) {
		cm->said.len = param->private_data_len;
		memcpy(cm->said.data, param->private_data, cm->said.len);
	}
}

/* Nothing is posted after the end, so teardown can stop @work for good. */
static void post(struct rn_cm *cm, enum input input, const struct rdma_conn_param *said, int err,
		 int transport)
{
	spin_lock_bh(&cm->inbox_lock);
	if (!(cm->posted & (BIT(input) | BIT(INPUT_END)))) {
		if (said && !(cm->posted & BIT(INPUT_ACCEPTED)))
			keep_said(cm, said);
		if (input == INPUT_END) {
			cm->end_err = err;
			cm->end_transport = transport;
		}
		cm->posted |= BIT(input);
		cm->inbox |= BIT(input);
		queue_work(rn_wq, &cm->work);
	}
	spin_unlock_bh(&cm->inbox_lock);
}

void rn_cm_abort(struct rn_cm *cm, int err, int transport)
{
	post(cm, INPUT_END, NULL, err, transport);
}

/* Has an adopted request reported from our own work, where the user may take the lock. */
void rn_cm_announce(struct rn_cm *cm)
{
	post(cm, INPUT_REQUESTED, NULL, 0, 0);
}

/* Data proves that the peer is connected, even if its last CM message was lost. */
void rn_cm_saw_data(struct rn_cm *cm)
{
	if (READ_ONCE(cm->state) == RN_CM_ACCEPTING)
		post(cm, INPUT_DATA, NULL, 0, 0);
}

static int handle_event(struct rdma_cm_id *id, struct rdma_cm_event *event)
{
	struct rn_cm *cm = id->context;
	enum rn_cm_state state = READ_ONCE(cm->state);
	/* Only a connect has an answer, and only one. */
	const struct rdma_conn_param *answer = state == RN_CM_CONNECTING ? &event->param.conn :
									   NULL;
	int err = rn_cm_errno(id, event);

	switch (event->event) {
	case RDMA_CM_EVENT_ADDR_RESOLVED:
		err = rdma_resolve_route(id, RESOLVE_TIMEOUT_MS);
		break;
	case RDMA_CM_EVENT_ROUTE_RESOLVED:
		post(cm, INPUT_RESOLVED, NULL, 0, 0);
		break;
	case RDMA_CM_EVENT_CONNECT_RESPONSE:
	case RDMA_CM_EVENT_ESTABLISHED: /* which on iWARP is also the answer to a connect */
		post(cm, answer ? INPUT_ACCEPTED : INPUT_ESTABLISHED, answer, 0, 0);
		break;
	case RDMA_CM_EVENT_UNREACHABLE:
		/* A neighbour entry that lapses in an outage sends this too. The QP decides. */
		if (state == RN_CM_ESTABLISHED)
			return 0;
		break;
	default:
		break;
	}
	if (err)
		post(cm, INPUT_END, event->event == RDMA_CM_EVENT_REJECTED ? answer : NULL, err,
		     event->status);
	return 0;
}

static void move(struct rn_cm *cm, enum rn_cm_state state)
{
	lockdep_assert_held(&cm->lock);
	cm->status.phase = phases[state];
	WRITE_ONCE(cm->state, state);
}

static void end(struct rn_cm *cm, int err, int transport)
{
	lockdep_assert_held(&cm->lock);
	if (cm->state == RN_CM_ENDED)
		return;

	/* Closes the inbox, after which cm->said is ours alone. */
	rn_cm_abort(cm, err, transport);
	if (cm->state != RN_CM_CONNECTING || err != -ECONNABORTED)
		cm->said.len = 0;
	if (cm->state == RN_CM_DISCONNECTING && err == -ENOTCONN)
		err = transport < 0 ? transport : 0;
	else if (cm->state != RN_CM_CONNECTING && err == -ECONNABORTED)
		err = -ECONNRESET;
	cm->status.error = -err;
	cm->status.transport = transport;
	WRITE_ONCE(cm->state, RN_CM_ENDED);
	cm->ops->changed(cm);
	if (!cm->blocked)
		queue_work(rn_slow_wq, &cm->teardown);
}

static void report(struct rn_cm *cm, enum rn_cm_state state)
{
	int err;

	move(cm, state);
	err = cm->ops->changed(cm);
	if (err)
		end(cm, err, 0);
}

static void learn_path(struct rn_cm *cm)
{
	rn_addr_from_socket(&cm->local, &cm->id->route.addr.src_addr);
	cm->padded = !rn_cm_is_iwarp(cm->id);
}

static void step(struct rn_cm *cm, enum input input)
{
	switch (input) {
	case INPUT_RESOLVED:
		learn_path(cm);
		report(cm, RN_CM_RESOLVED);
		break;
	case INPUT_REQUESTED:
		report(cm, RN_CM_REQUESTED);
		break;
	case INPUT_ACCEPTED:
		report(cm, RN_CM_ACCEPTED);
		break;
	case INPUT_DATA:
		if (cm->state == RN_CM_ACCEPTING)
			rdma_notify(cm->id, IB_EVENT_COMM_EST);
		break;
	case INPUT_ESTABLISHED:
		if (cm->state == RN_CM_ACCEPTING)
			report(cm, RN_CM_ESTABLISHED);
		break;
	case INPUT_END:
		end(cm, cm->end_err, cm->end_transport);
		break;
	}
}

static void run_inbox(struct work_struct *work)
{
	struct rn_cm *cm = container_of(work, struct rn_cm, work);
	unsigned long inbox, input;

	guard(mutex)(&cm->lock);
	spin_lock_bh(&cm->inbox_lock);
	inbox = cm->inbox;
	cm->inbox = 0;
	spin_unlock_bh(&cm->inbox_lock);

	for_each_set_bit(input, &inbox, INPUT_END + 1)
		if (cm->state != RN_CM_ENDED)
			step(cm, input);
}

/* rdma_cm's own retries last over a minute and cannot be set. */
static void set_deadline(struct rn_cm *cm, s32 timeout_ms)
{
	cm->deadline = jiffies + rn_timeout(timeout_ms);
	if (timeout_ms >= 0)
		mod_delayed_work(rn_wq, &cm->timer, rn_towards(cm->deadline));
}

static void check_deadline(struct work_struct *work)
{
	struct rn_cm *cm = container_of(work, struct rn_cm, timer.work);

	guard(mutex)(&cm->lock);
	if (cm->state == RN_CM_RESOLVED || cm->state == RN_CM_ESTABLISHED ||
	    cm->state == RN_CM_ENDED)
		return;
	if (time_before(jiffies, cm->deadline))
		queue_delayed_work(rn_wq, &cm->timer, rn_towards(cm->deadline));
	else
		end(cm, -ETIMEDOUT, 0);
}

static void connect_now(struct rn_cm *cm)
{
	int err = rdma_connect(cm->id, &cm->offer);

	if (err)
		rn_cm_abort(cm, err, err);
}

/* On iWARP this waits for the peer, so it runs without the lock, and teardown waits its turn. */
static void connect_slowly(struct work_struct *work)
{
	struct rn_cm *cm = container_of(work, struct rn_cm, connect);

	if (READ_ONCE(cm->state) != RN_CM_ENDED)
		connect_now(cm);

	guard(mutex)(&cm->lock);
	cm->blocked = false;
	if (cm->state == RN_CM_ENDED)
		queue_work(rn_slow_wq, &cm->teardown);
}

static void tear_down(struct work_struct *work)
{
	struct rn_cm *cm = container_of(work, struct rn_cm, teardown);

	flush_work(&cm->connect);
	if (cm->id)
		rdma_destroy_id(cm->id);
	cancel_delayed_work_sync(&cm->timer);
	cancel_work_sync(&cm->work);
	rn_cm_disown_qp(cm);
	cm->ops->released(cm);
	if (atomic_dec_and_test(&unreleased))
		wake_up_var(&unreleased);
}

void rn_cm_init(struct rn_cm *cm, const struct rn_cm_ops *ops)
{
	cm->ops = ops;
	mutex_init(&cm->lock);
	spin_lock_init(&cm->inbox_lock);
	INIT_WORK(&cm->work, run_inbox);
	INIT_DELAYED_WORK(&cm->timer, check_deadline);
	INIT_WORK(&cm->connect, connect_slowly);
	INIT_WORK(&cm->teardown, tear_down);
}

/* Every failure, even one that is known at once, is reported as the end. */
void rn_cm_resolve(struct rn_cm *cm, struct net *net, const struct rdmanode_addr *peer,
		   s32 timeout_ms)
{
	struct sockaddr_storage socket;
	struct rdma_cm_id *id;
	int err;

	atomic_inc(&unreleased);
	guard(mutex)(&cm->lock);
	cm->status = rn_status(0, RDMANODE_PHASE_RESOLVE, peer);
	set_deadline(cm, timeout_ms);

	id = rdma_create_id(net, handle_event, cm, RDMA_PS_TCP, IB_QPT_RC);
	err = PTR_ERR_OR_ZERO(id);
	if (!err) {
		cm->id = id;
		rn_addr_to_socket(&socket, peer);
		err = rdma_resolve_addr(id, NULL, (struct sockaddr *)&socket, RESOLVE_TIMEOUT_MS);
	}
	if (err)
		rn_cm_abort(cm, err, err);
}

/*
 * From the listener's request callback, which holds off the new id's events. If the callback
 * then fails after all, @cm is simply freed.
 */
void rn_cm_adopt(struct rn_cm *cm, const struct rn_cm_request *request)
{
	cm->state = RN_CM_REQUESTED;
	cm->status = rn_status(0, RDMANODE_PHASE_ACCEPT, &request->peer);
	cm->id = request->id;
	cm->id->context = cm;
	cm->id->event_handler = handle_event;
	learn_path(cm);
	keep_said(cm, request->param);
}

/* The listener's callback succeeded, so an adopted connection will be released. */
void rn_cm_count_adopted(void)
{
	atomic_inc(&unreleased);
}

static int expect(struct rn_cm *cm, enum rn_cm_state state)
{
	lockdep_assert_held(&cm->lock);
	if (cm->state == RN_CM_ENDED)
		return -EPIPE;
	return cm->state == state ? 0 : -EBADFD;
}

int rn_cm_connect(struct rn_cm *cm, u32 qp_num, const void *data, u32 len, s32 timeout_ms)
{
	int err = expect(cm, RN_CM_RESOLVED) ?: rn_cm_make_offer(cm, qp_num, data, len);

	if (err)
		return err;
	move(cm, RN_CM_CONNECTING);
	set_deadline(cm, timeout_ms);
	cm->blocked = rn_cm_is_iwarp(cm->id);
	if (cm->blocked)
		queue_work(rn_connect_wq, &cm->connect);
	else
		connect_now(cm);
	return 0;
}

static int accept_now(struct rn_cm *cm, struct rdma_conn_param *param)
{
	int err;

	rdma_lock_handler(cm->id);
	err = rdma_accept(cm->id, param);
	rdma_unlock_handler(cm->id);
	if (err)
		end(cm, -ECONNRESET, err);
	return err;
}

int rn_cm_ready(struct rn_cm *cm)
{
	int err = expect(cm, RN_CM_ACCEPTED);

	if (err)
		return err;
	if (rn_cm_is_iwarp(cm->id) || !accept_now(cm, NULL))
		report(cm, RN_CM_ESTABLISHED);
	return 0;
}

int rn_cm_accept(struct rn_cm *cm, u32 qp_num, const void *data, u32 len, s32 timeout_ms)
{
	int err = expect(cm, RN_CM_REQUESTED) ?: rn_cm_make_offer(cm, qp_num, data, len);

	if (err)
		return err;
	move(cm, RN_CM_ACCEPTING);
	set_deadline(cm, timeout_ms);
	accept_now(cm, &cm->offer);
	return 0;
}

int rn_cm_reject(struct rn_cm *cm, const void *data, u32 len)
{
	int err = expect(cm, RN_CM_REQUESTED);

	if (err)
		return err;
	if (len > rn_cm_max_reject_data(cm))
		return -EMSGSIZE;
	err = rdma_reject(cm->id, data, len, IB_CM_REJ_CONSUMER_DEFINED);
	end(cm, err ? -ECONNRESET : 0, err);
	return 0;
}

/* Before the connection is established, this cancels it. */
int rn_cm_disconnect(struct rn_cm *cm, s32 timeout_ms)
{
	int err = expect(cm, RN_CM_ESTABLISHED);

	if (cm->state < RN_CM_ESTABLISHED) {
		end(cm, -ECANCELED, 0);
		return 0;
	}
	if (err)
		return err;
	move(cm, RN_CM_DISCONNECTING);
	set_deadline(cm, timeout_ms);
	err = rdma_disconnect(cm->id);
	if (err)
		end(cm, -ECONNRESET, err);
	return 0;
}

/* Waits for the teardowns that outlive their descriptors. */
void rn_cm_exit(void)
{
	wait_var_event(&unreleased, !atomic_read(&unreleased));
}

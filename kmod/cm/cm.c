// SPDX-License-Identifier: GPL-2.0-only
#include <linux/sched/signal.h>
#include <linux/wait_bit.h>

#include "base/module.h"
#include "base/trace.h"
#include "cm/cm.h"

/* Long enough for the CM to repeat a disconnect once. */
#define PARTING (5 * HZ)
/*
 * Long enough for it to leave. A device that is being removed passes no answer on. A trunk has
 * heartbeats, and while its id lasts, a restarted peer's QP of the same number counts as stale.
 */
#define HASTY_PARTING (HZ / 4)

static const struct {
	const char *name;
	enum rdmanode_phase phase;
	enum rdmanode_state shown;
} states[] = {
	[RN_CM_RESOLVING] = { "resolving", RDMANODE_PHASE_RESOLVE, RDMANODE_STATE_CONNECTING },
	[RN_CM_ADDRESSED] = { "addressed", RDMANODE_PHASE_ROUTE, RDMANODE_STATE_CONNECTING },
	[RN_CM_ROUTING] = { "routing", RDMANODE_PHASE_ROUTE, RDMANODE_STATE_CONNECTING },
	[RN_CM_RESOLVED] = { "resolved", RDMANODE_PHASE_CONNECT, RDMANODE_STATE_CONNECTING },
	[RN_CM_CONNECTING] = { "connecting", RDMANODE_PHASE_CONNECT, RDMANODE_STATE_CONNECTING },
	[RN_CM_ACCEPTED] = { "accepted", RDMANODE_PHASE_CONNECT, RDMANODE_STATE_CONNECTING },
	[RN_CM_REQUESTED] = { "requested", RDMANODE_PHASE_ACCEPT, RDMANODE_STATE_REQUESTED },
	[RN_CM_ACCEPTING] = { "accepting", RDMANODE_PHASE_ACCEPT, RDMANODE_STATE_CONNECTING },
	[RN_CM_ESTABLISHED] = { "established", RDMANODE_PHASE_ESTABLISHED, RDMANODE_STATE_OPEN },
	[RN_CM_DISCONNECTING] = { "disconnecting", RDMANODE_PHASE_SHUTDOWN,
				  RDMANODE_STATE_CLOSING },
	[RN_CM_ENDED] = { "ended", RDMANODE_PHASE_NONE, RDMANODE_STATE_ENDED },
};

static atomic_t unreleased;

/* Nothing is posted after the end, so teardown can stop @work for good. */
static void post(struct rn_cm *cm, enum rn_cm_input input, const struct rn_cm_message *said,
		 int err, int transport, bool wake)
{
	spin_lock_bh(&cm->inbox_lock);
	if (!(cm->posted & (BIT(input) | BIT(RN_CM_GOT_END)))) {
		/* Only a connect has an answer, and only one. */
		if (said && READ_ONCE(cm->state) == RN_CM_CONNECTING &&
		    !(cm->posted & BIT(RN_CM_GOT_ACCEPT)))
			cm->said = *said;
		if (input == RN_CM_GOT_END) {
			cm->end_err = err;
			cm->end_transport = transport;
		}
		cm->posted |= BIT(input);
		cm->inbox |= BIT(input);
		if (wake && !cm->attended)
			queue_work(rn_wq, &cm->work);
	}
	spin_unlock_bh(&cm->inbox_lock);
}

void rn_cm_post(struct rn_cm *cm, enum rn_cm_input input, const struct rn_cm_message *said)
{
	post(cm, input, said, 0, 0, true);
}

void rn_cm_post_end(struct rn_cm *cm, int err, int transport, const struct rn_cm_message *said)
{
	post(cm, RN_CM_GOT_END, said, err, transport, true);
}

static void move(struct rn_cm *cm, enum rn_cm_state state)
{
	lockdep_assert_held(&cm->lock);
	trace_rdmanode_connection(cm, &cm->status.peer, states[state].name, cm->status.error);
	/* The end keeps the phase in which it came. */
	cm->status.phase = states[state].phase ?: cm->status.phase;
	WRITE_ONCE(cm->state, state);
}

static void release(struct rn_cm *cm)
{
	cancel_delayed_work_sync(&cm->timer);
	cancel_work_sync(&cm->work);
	cm->transport->destroy(cm);
	rn_cm_disown_qp(cm);
	cm->ops->released(cm);
	if (atomic_dec_and_test(&unreleased))
		wake_up_var(&unreleased);
}

/* Tells the peer, and puts the teardown off until it has answered, without holding a worker. */
static bool start_parting(struct rn_cm *cm)
{
	bool hasty = cm->status.error == ENODEV || !hlist_unhashed(&cm->own_qp);

	if (cm->parting || !cm->transport->part || !cm->transport->part(cm))
		return false;
	spin_lock_bh(&cm->inbox_lock);
	cm->parting = !cm->parted;
	if (cm->parting)
		queue_delayed_work(rn_slow_wq, &cm->teardown, hasty ? HASTY_PARTING : PARTING);
	spin_unlock_bh(&cm->inbox_lock);
	return cm->parting;
}

/* The peer knows that the connection is over. */
void rn_cm_parted(struct rn_cm *cm)
{
	spin_lock_bh(&cm->inbox_lock);
	cm->parted = true;
	if (cm->parting && cancel_delayed_work(&cm->teardown))
		queue_delayed_work(rn_slow_wq, &cm->teardown, 0);
	spin_unlock_bh(&cm->inbox_lock);
}

static void tear_down(struct work_struct *work)
{
	struct rn_cm *cm = container_of(work, struct rn_cm, teardown.work);

	flush_work(&cm->errand.work);
	if (!start_parting(cm))
		release(cm);
}

static void tear_down_in_line(struct rn_errand *errand)
{
	release(container_of(errand, struct rn_cm, errand));
}

/*
 * iw_cm lets an id go only when its connect has been answered, or the driver has given up. A trunk
 * that fails over its first frames may have the peer's last CM message still to come, and parting
 * must not race with that.
 */
static void start_teardown(struct rn_cm *cm)
{
	bool early = cm->status.phase == RDMANODE_PHASE_ACCEPT && !hlist_unhashed(&cm->own_qp);

	if (cm->stalls)
		rn_errand_queue(&cm->errand, cm->stalls, tear_down_in_line);
	else
		queue_delayed_work(rn_slow_wq, &cm->teardown, early ? HASTY_PARTING : 0);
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
	move(cm, RN_CM_ENDED);
	cm->ops->changed(cm);
	/* As kthread_stop() does: siw would keep the QP, and so its process, until TCP gave up. */
	if (cm->sleeper) {
		set_tsk_thread_flag(cm->sleeper, TIF_NOTIFY_SIGNAL);
		wake_up_process(cm->sleeper);
	}
	if (!cm->blocked)
		start_teardown(cm);
}

/* Has @run make a connect that waits for the peer. It calls the next two. */
void rn_cm_block(struct rn_cm *cm, struct rn_owner *owner, void (*run)(struct rn_errand *errand))
{
	lockdep_assert_held(&cm->lock);
	cm->blocked = true;
	cm->stalls = owner;
	rn_errand_queue(&cm->errand, owner, run);
}

/* False after the end. Otherwise the end interrupts the caller's sleep. */
bool rn_cm_may_sleep(struct rn_cm *cm)
{
	guard(mutex)(&cm->lock);
	cm->sleeper = current;
	return cm->state != RN_CM_ENDED;
}

void rn_cm_unblock(struct rn_cm *cm)
{
	guard(mutex)(&cm->lock);
	cm->sleeper = NULL;
	clear_notify_signal();
	cm->blocked = false;
	if (cm->state == RN_CM_ENDED)
		start_teardown(cm);
}

/* Whatever was started ends in an event, so a command that got this far has succeeded. */
static int end_if(struct rn_cm *cm, int err)
{
	if (err)
		end(cm, err, 0);
	return 0;
}

static void report(struct rn_cm *cm, enum rn_cm_state state)
{
	move(cm, state);
	end_if(cm, cm->ops->changed(cm));
}

/* Sends the offer that was made ahead, as soon as there is a path or a request to answer. */
static int send_ahead(struct rn_cm *cm, enum rn_cm_input input)
{
	u32 device = cm->path.device;
	int err;

	cm->transport->learn_path(cm);
	if (input == RN_CM_GOT_ROUTE)
		move(cm, RN_CM_CONNECTING);
	/* Even on the wrong device, as only a peer that has heard of it can be told of its end. */
	err = cm->transport->connect(cm) ?: cm->path.device == device ? 0 : -EXDEV;
	if (!err && input == RN_CM_GOT_REQUEST)
		report(cm, RN_CM_ACCEPTED);
	return err;
}

static void step(struct rn_cm *cm, enum rn_cm_input input)
{
	static const enum rn_cm_state turns[] = {
		[RN_CM_GOT_ADDRESS] = RN_CM_ADDRESSED,
		[RN_CM_GOT_ROUTE] = RN_CM_RESOLVED,
		[RN_CM_GOT_REQUEST] = RN_CM_REQUESTED,
	};

	switch (input) {
	case RN_CM_GOT_ADDRESS:
	case RN_CM_GOT_ROUTE:
	case RN_CM_GOT_REQUEST:
		if (cm->mutual) {
			end_if(cm, send_ahead(cm, input));
			break;
		}
		cm->transport->learn_path(cm);
		report(cm, turns[input]);
		break;
	case RN_CM_GOT_NUDGE:
		end_if(cm, cm->transport->nudge(cm));
		break;
	case RN_CM_GOT_ACCEPT:
		cm->stalls = NULL;
		if (cm->state == RN_CM_CONNECTING)
			report(cm, RN_CM_ACCEPTED);
		break;
	case RN_CM_GOT_READY:
		cm->peer_ready = true;
		if (cm->state == RN_CM_ACCEPTING)
			report(cm, RN_CM_ESTABLISHED);
		break;
	case RN_CM_GOT_END:
		/* Only what was established can end cleanly. */
		if (!cm->end_err && cm->state < RN_CM_ESTABLISHED)
			end(cm, -ECONNRESET, cm->end_transport);
		else
			end(cm, cm->end_err, cm->end_transport);
		break;
	}
}

static void empty_inbox(struct rn_cm *cm, unsigned long inputs)
{
	unsigned long input;

	spin_lock_bh(&cm->inbox_lock);
	inputs &= cm->inbox;
	cm->inbox &= ~inputs;
	spin_unlock_bh(&cm->inbox_lock);
	for_each_set_bit(input, &inputs, RN_CM_GOT_END + 1)
		if (cm->state != RN_CM_ENDED)
			step(cm, input);
}

static void run_inbox(struct work_struct *work)
{
	struct rn_cm *cm = container_of(work, struct rn_cm, work);

	guard(mutex)(&cm->lock);
	empty_inbox(cm, ULONG_MAX);
}

/*
 * rn_cm_post(), from a task that the transport's destroy waits for. It takes the step there and
 * then if it can, which spares a switch to the worker.
 */
void rn_cm_hand(struct rn_cm *cm, enum rn_cm_input input, const struct rn_cm_message *said)
{
	bool locked = cm->ops->brief && mutex_trylock(&cm->lock);
	bool now = locked && !READ_ONCE(cm->inbox);

	post(cm, input, said, 0, 0, !now);
	if (now)
		empty_inbox(cm, BIT(input));
	if (locked)
		mutex_unlock(&cm->lock);
}

/* rdma_cm's own retries last over a minute and cannot be set. */
void rn_cm_set_deadline(struct rn_cm *cm, s32 timeout_ms)
{
	cm->deadline = jiffies + rn_timeout(timeout_ms);
	if (timeout_ms >= 0)
		mod_delayed_work(rn_wq, &cm->timer, rn_towards(cm->deadline));
}

static void check_deadline(struct work_struct *work)
{
	struct rn_cm *cm = container_of(work, struct rn_cm, timer.work);

	guard(mutex)(&cm->lock);
	if (cm->state == RN_CM_ADDRESSED || cm->state == RN_CM_RESOLVED ||
	    cm->state == RN_CM_REQUESTED || cm->state == RN_CM_ESTABLISHED ||
	    cm->state == RN_CM_ENDED)
		return;
	if (time_before(jiffies, cm->deadline))
		queue_delayed_work(rn_wq, &cm->timer, rn_towards(cm->deadline));
	else
		end(cm, -ETIMEDOUT, 0);
}

/* @cm is zeroed. Until rn_cm_commit(), and while nothing is posted, it may simply be freed. */
void rn_cm_init(struct rn_cm *cm, const struct rn_cm_ops *ops,
		const struct rn_cm_transport *transport, const struct rdmanode_tuning *tuning)
{
	cm->ops = ops;
	cm->transport = transport;
	rn_cm_set_tuning(cm, tuning);
	mutex_init(&cm->lock);
	spin_lock_init(&cm->inbox_lock);
	INIT_WORK(&cm->work, run_inbox);
	INIT_DELAYED_WORK(&cm->timer, check_deadline);
	INIT_DELAYED_WORK(&cm->teardown, tear_down);
	rn_errand_init(&cm->errand);
}

/* Counts one more connection whose release the module must wait for. */
void rn_cm_commit(void)
{
	atomic_inc(&unreleased);
}

void rn_cm_describe(const struct rn_cm *cm, struct rdmanode_info *info)
{
	info->state = states[READ_ONCE(cm->state)].shown;
	info->peer = cm->status.peer;
	/* Without the lock, so an address that is just being learned may be shown in part. */
	info->local = data_race(cm->local);
	info->port = READ_ONCE(cm->path.port);
	if (info->port)
		info->device = READ_ONCE(cm->path.device);
}

void rn_cm_exit(void)
{
	wait_var_event(&unreleased, !atomic_read(&unreleased));
}

static int expect(struct rn_cm *cm, enum rn_cm_state state)
{
	lockdep_assert_held(&cm->lock);
	if (cm->state == RN_CM_ENDED)
		return -EPIPE;
	return cm->state == state ? 0 : -EBADFD;
}

/* Moves to a state that waits for the peer, and has the transport ask it. */
static int begin(struct rn_cm *cm, enum rn_cm_state state, s32 timeout_ms,
		 int (*ask)(struct rn_cm *cm))
{
	move(cm, state);
	rn_cm_set_deadline(cm, timeout_ms);
	return end_if(cm, ask(cm));
}

int rn_cm_route(struct rn_cm *cm, s32 timeout_ms)
{
	return expect(cm, RN_CM_ADDRESSED) ?:
		       begin(cm, RN_CM_ROUTING, timeout_ms, cm->transport->route);
}

int rn_cm_connect(struct rn_cm *cm, const struct rn_cm_offer *offer)
{
	int err = expect(cm, RN_CM_RESOLVED) ?: rn_cm_make_offer(cm, offer);

	return err ?: begin(cm, RN_CM_CONNECTING, offer->timeout_ms, cm->transport->connect);
}

int rn_cm_accept(struct rn_cm *cm, const struct rn_cm_offer *offer)
{
	int err = expect(cm, RN_CM_REQUESTED) ?: rn_cm_make_offer(cm, offer);

	return err ?: begin(cm, RN_CM_ACCEPTING, offer->timeout_ms, cm->transport->accept);
}

/*
 * For a connection that both ends ask for, whose device is known and which nothing can post to
 * yet. Each end's one turn is then ACCEPTED, and it is established when both are ready.
 * rn_cm_catch_up() must follow, unless @cm is freed.
 */
int rn_cm_offer_ahead(struct rn_cm *cm, const struct rn_cm_offer *offer)
{
	lockdep_assert_held(&cm->lock);
	cm->mutual = true;
	cm->attended = true;
	return rn_cm_make_offer(cm, offer);
}

/* Starts the clock, and takes the steps that are due by now without a switch to the worker. */
void rn_cm_catch_up(struct rn_cm *cm, s32 timeout_ms)
{
	rn_cm_set_deadline(cm, timeout_ms);
	spin_lock_bh(&cm->inbox_lock);
	cm->attended = false;
	spin_unlock_bh(&cm->inbox_lock);
	empty_inbox(cm, ULONG_MAX);
}

int rn_cm_ready(struct rn_cm *cm)
{
	int err = expect(cm, RN_CM_ACCEPTED);

	if (err)
		return err;
	err = cm->transport->ready(cm);
	if (!err && cm->mutual && !cm->peer_ready)
		move(cm, RN_CM_ACCEPTING);
	else if (!err)
		report(cm, RN_CM_ESTABLISHED);
	return end_if(cm, err);
}

int rn_cm_reject(struct rn_cm *cm, const struct rn_cm_offer *offer)
{
	int err = expect(cm, RN_CM_REQUESTED);

	if (err)
		return err;
	if (offer->len > cm->path.max_reject_data)
		return -EMSGSIZE;
	cm->offer.len = offer->len;
	memcpy(cm->offer.data, offer->data, offer->len);
	end(cm, cm->transport->reject(cm), 0);
	return 0;
}

/* Before the connection is established, this cancels it. */
int rn_cm_disconnect(struct rn_cm *cm, s32 timeout_ms)
{
	if (cm->state < RN_CM_ESTABLISHED)
		return end_if(cm, -ECANCELED);
	return expect(cm, RN_CM_ESTABLISHED) ?:
		       begin(cm, RN_CM_DISCONNECTING, timeout_ms, cm->transport->disconnect);
}

// SPDX-License-Identifier: GPL-2.0-only

#include <linux/random.h>
#include <linux/slab.h>

#include "base/module.h"
#include "base/status.h"
#include "device/seeker.h"

#define MIN_PAUSE_MS 4U
#define MAX_PAUSE_MS 250U

/* Attempts are made by @work alone, and only the end of one queues the next, so nothing is locked. */
struct rn_seeker {
	struct rn_object *object;
	struct delayed_work work;
	struct rn_channel *attempt;
	unsigned long deadline;
	unsigned int pause_ms;
	int last_error;
	bool stopped;
	struct rn_open_args args;
	u8 data[];
};

static bool is_late(const struct rn_seeker *seeker)
{
	return seeker->args.timeout_ms >= 0 && time_after_eq(jiffies, seeker->deadline);
}

static void attempt(struct work_struct *work)
{
	struct rn_seeker *seeker = container_of(work, struct rn_seeker, work.work);
	struct rn_open_args args = seeker->args;
	struct rn_channel *channel = ERR_PTR(-ETIMEDOUT);
	struct rdmanode_report report = {};

	if (READ_ONCE(seeker->stopped))
		return;
	if (seeker->attempt) {
		rn_channel_close(seeker->attempt, NULL, 0, false);
		rn_channel_put(seeker->attempt);
	}
	if (args.timeout_ms > 0)
		args.timeout_ms = jiffies_to_msecs(clamp_t(long, seeker->deadline - jiffies, 0,
							   msecs_to_jiffies(args.timeout_ms) - 1));
	if (!is_late(seeker))
		channel = rn_channel_open(seeker->object->owner, &args);
	seeker->attempt = IS_ERR(channel) ? NULL : channel;
	if (seeker->attempt)
		return;
	report.status = rn_status(PTR_ERR(channel), RDMANODE_PHASE_OPEN, &args.host);
	if (report.status.error == ETIMEDOUT)
		report.status.cause = seeker->last_error;
	rn_queue_end(&seeker->object->queue, &report, NULL, 0);
}

struct rn_seeker *rn_seeker_create(struct rn_object *object, const struct rn_open_args *args)
{
	struct rn_seeker *seeker =
		rn_owner_zalloc(object->owner, struct_size(seeker, data, args->len), GFP_KERNEL);

	if (!seeker)
		return ERR_PTR(-ENOMEM);
	if (copy_from_sockptr(seeker->data, args->data, args->len)) {
		kfree(seeker);
		return ERR_PTR(-EFAULT);
	}
	seeker->object = object;
	INIT_DELAYED_WORK(&seeker->work, attempt);
	seeker->deadline = jiffies + rn_timeout(args->timeout_ms);
	seeker->args = *args;
	seeker->args.more = false;
	seeker->args.data = KERNEL_SOCKPTR(seeker->data);
	return seeker;
}

void rn_seeker_start(struct rn_seeker *seeker)
{
	queue_delayed_work(rn_wq, &seeker->work, 0);
}

/* Only an open that no server can have seen is repeated. */
static bool may_pass(const struct rdmanode_status *status)
{
	if (status->phase != RDMANODE_PHASE_CONNECT)
		return status->error == ENOENT;
	return status->error == ECONNREFUSED || status->error == ECONNRESET ||
	       status->error == EHOSTUNREACH || status->error == ETIMEDOUT;
}

/* From the end of an attempt that did not open. If it was the last, @status may gain a cause. */
bool rn_seeker_retries(struct rn_seeker *seeker, struct rdmanode_status *status)
{
	unsigned int ms = clamp(2 * seeker->pause_ms, MIN_PAUSE_MS, MAX_PAUSE_MS);
	unsigned long pause = msecs_to_jiffies(ms / 2 + get_random_u32() % (ms / 2));

	if (!may_pass(status)) {
		if (status->error == ETIMEDOUT)
			status->cause = seeker->last_error;
		return false;
	}
	seeker->last_error = status->error;
	seeker->pause_ms = ms;
	if (seeker->args.timeout_ms >= 0)
		pause = min(pause, rn_towards(seeker->deadline));
	queue_delayed_work(rn_wq, &seeker->work, pause);
	return true;
}

/* Returns the latest attempt or NULL, for the caller to close before it frees the seeker. */
struct rn_channel *rn_seeker_stop(struct rn_seeker *seeker)
{
	WRITE_ONCE(seeker->stopped, true);
	cancel_delayed_work_sync(&seeker->work);
	return seeker->attempt;
}

void rn_seeker_free(struct rn_seeker *seeker)
{
	if (seeker)
		cancel_delayed_work_sync(&seeker->work);
	kfree(seeker);
}

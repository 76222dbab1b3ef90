// SPDX-License-Identifier: GPL-2.0-only
#include <linux/slab.h>

#include "base/addr.h"
#include "base/status.h"
#include "cm/cm.h"
#include "device/channel.h"
#include "device/device.h"
#include "device/seeker.h"
#include "device/server.h"
#include "direct/hub.h"

static void release_channel(struct rn_object *object)
{
	struct rn_channel *channel = object->seeker ? rn_seeker_stop(object->seeker) :
						      object->state;

	if (channel)
		rn_channel_close(channel, NULL, 0, false);
	rn_seeker_free(object->seeker);
	rn_hub_release(object->hub);
	if (channel)
		rn_channel_put(channel);
	rn_seats_leave(object->seats);
}

/* An object that waits for its server has no channel until the last attempt has its answer. */
static struct rn_channel *channel_of(struct rn_object *object, u32 rank)
{
	/* Pairs with become_channel(). */
	struct rn_channel *channel = smp_load_acquire(&object->state);

	if (rank)
		return ERR_PTR(-EINVAL);
	return channel ?: ERR_PTR(READ_ONCE(object->queue.ended) ? -EPIPE : -EAGAIN);
}

/* For a command, which says that the state is wrong where a write would wait. */
static struct rn_channel *commanded(struct rn_object *object)
{
	struct rn_channel *channel = channel_of(object, 0);

	return channel == ERR_PTR(-EAGAIN) ? ERR_PTR(-EBADFD) : channel;
}

static void describe(struct rn_object *object, struct rdmanode_info *info)
{
	struct rn_channel *channel = channel_of(object, 0);

	info->state = RDMANODE_STATE_CONNECTING;
	info->flags = READ_ONCE(object->stream) ? RDMANODE_INFO_STREAM : 0;
	if (!IS_ERR(channel))
		rn_channel_describe(channel, info);
}

static const struct rn_object_ops channel_object_ops = {
	.kind = RDMANODE_CHANNEL,
	.release = release_channel,
	.describe = describe,
	.channel_to = channel_of,
	.channel_from = channel_of,
};

static void become_channel(struct rn_object *object, struct rn_channel *channel)
{
	rn_hub_set_channel(object->hub, channel);
	/* An object that waited for its server has had its kind all along. */
	smp_store_release(&object->state, channel);
	rn_object_become(object, &channel_object_ops, channel);
}

static int add_hub(struct rn_object *object, bool takes, gfp_t gfp)
{
	struct rn_hub *hub = rn_hub_create(object, takes, gfp);

	if (!hub)
		return -ENOMEM;
	if (takes)
		object->backlog = &hub->backlog;
	else
		rn_hub_set_channel(hub, object->state);
	/* The channel's callbacks may be running. */
	smp_store_release(&object->hub, hub);
	return 0;
}

/* For an object that did not become a channel after all. */
static void remove_hub(struct rn_object *object)
{
	rn_hub_put(object->hub);
	object->hub = NULL;
	object->backlog = NULL;
}

static struct rn_hub *hub_of(struct rn_channel *channel)
{
	/* Pairs with add_hub(). */
	return smp_load_acquire(&((struct rn_object *)channel->context)->hub);
}

static struct rn_queue *queue_of(struct rn_channel *channel)
{
	return &((struct rn_object *)channel->context)->queue;
}

static int push_event(struct rn_channel *channel, enum rdmanode_record_type type,
		      enum rdmanode_phase phase, const void *data, u32 len)
{
	struct rdmanode_report report = {
		.status = rn_status(0, phase, &channel->peer),
		.max_data = RDMANODE_MAX_DATA,
		.max_reject_data = RDMANODE_MAX_DATA,
		.max_message = channel->terms.max_message,
		.window = channel->terms.window,
		.uid = channel->uid,
	};
	struct rn_record *record =
		rn_record_report(channel->owner, type, &report, NULL, data, len, GFP_ATOMIC);

	if (!record)
		return -ENOMEM;
	rn_queue_push(queue_of(channel), record);
	return 0;
}

static int opened(struct rn_channel *channel, const void *data, u32 len)
{
	/* The open command may not have got this far, and a reader may already be waiting. */
	become_channel(channel->context, channel);
	return push_event(channel, RDMANODE_ESTABLISHED, RDMANODE_PHASE_ESTABLISHED, data, len);
}

static void deliver(struct rn_channel *channel, struct rn_record *record)
{
	rn_queue_push(queue_of(channel), record);
}

static void writable(struct rn_channel *channel)
{
	rn_queue_stir(queue_of(channel));
}

static void ended(struct rn_channel *channel, const struct rdmanode_status *status,
		  const void *data, u32 len)
{
	struct rdmanode_report report = { .status = *status };
	struct rn_object *object = channel->context;

	if (object->seeker && !object->state && rn_seeker_retries(object->seeker, &report.status))
		return;
	rn_hub_end(hub_of(channel), -status->error);
	rn_queue_end(queue_of(channel), &report, data, len);
}

static int signal(struct rn_channel *channel, const void *body, u32 len)
{
	return rn_hub_signal(hub_of(channel), channel, body, len);
}

static const struct rn_channel_ops channel_ops = {
	.opened = opened,
	.deliver = deliver,
	.takes_bundles = true,
	.writable = writable,
	.signal = signal,
	.ended = ended,
};

static int open_now(struct rn_object *object, const struct rn_open_args *args)
{
	struct rn_channel *channel = rn_channel_open(object->owner, args);

	if (IS_ERR(channel))
		return PTR_ERR(channel);
	become_channel(object, channel);
	return 0;
}

static int open_when_served(struct rn_object *object, const struct rn_open_args *args)
{
	struct rn_seeker *seeker = rn_seeker_create(object, args);

	if (IS_ERR(seeker))
		return PTR_ERR(seeker);
	object->seeker = seeker;
	rn_object_become(object, &channel_object_ops, NULL);
	rn_seeker_start(object->seeker);
	return 0;
}

int rn_channel_object_open(struct rn_object *object, union rn_cmd *cmd)
{
	struct rdmanode_cmd_open *args = &cmd->open;
	struct rn_open_args open = {
		.ops = &channel_ops,
		.context = object,
		.host = args->host,
		.local = args->local,
		.uid = args->flags & RDMANODE_OPEN_UID ? args->uid : RN_ANY_UID,
		.timeout_ms = args->timeout_ms,
		.more = args->flags & RDMANODE_CMD_MORE,
		.data = USER_SOCKPTR(u64_to_user_ptr(args->data)),
		.len = args->data_len,
	};
	int err;

	if (args->reserved || args->local.port ||
	    (args->flags & RDMANODE_OPEN_UID && args->uid == RN_ANY_UID))
		return -EINVAL;
	err = rn_addr_check_host(&open.host) ?: rn_addr_check(&open.local);
	err = err ?: rn_name_make(&open.name, RN_SPACE_PROGRAM, args->name.text, args->name.len);
	err = err ?: rn_terms_make(&open.terms, args->max_message, args->window);
	if (err)
		return err;
	if (open.len > RDMANODE_MAX_DATA)
		return -EMSGSIZE;

	err = args->flags & RDMANODE_ALLOW_DIRECT ? add_hub(object, true, GFP_KERNEL) : 0;
	if (!err)
		err = (args->flags & RDMANODE_OPEN_WAIT ? open_when_served : open_now)(object,
										       &open);
	if (err)
		remove_hub(object);
	return err;
}

int rn_channel_object_direct(struct rn_object *object, struct rn_object *made, union rn_cmd *cmd)
{
	struct rn_channel *channel = commanded(object);
	int err = cmd->direct.reserved ? -EINVAL : rn_cm_check_tuning(&cmd->direct.tuning);

	if (IS_ERR(channel))
		return PTR_ERR(channel);
	if (!err && !object->hub)
		err = add_hub(object, false, GFP_KERNEL);
	/* After the hub is there, so that an end is either seen here or reaches it. */
	err = err ?: rn_channel_check_open(channel);
	return err ?: rn_direct_ask(object->hub, made, &cmd->direct.tuning);
}

static int answer(struct rn_channel *channel, const struct rdmanode_cmd_offer *args, bool accept)
{
	sockptr_t data = USER_SOCKPTR(u64_to_user_ptr(args->data));

	if (IS_ERR(channel))
		return PTR_ERR(channel);
	if (args->qp_num || args->flags & RDMANODE_OFFER_SRQ)
		return -EINVAL;
	if (args->data_len > RDMANODE_MAX_DATA)
		return -EMSGSIZE;
	if (!accept)
		return rn_channel_reject(channel, data, args->data_len);
	return rn_channel_accept(channel, data, args->data_len, args->flags & RDMANODE_CMD_MORE);
}

int rn_channel_object_accept(struct rn_object *object, union rn_cmd *cmd)
{
	return answer(commanded(object), &cmd->offer, true);
}

int rn_channel_object_reject(struct rn_object *object, union rn_cmd *cmd)
{
	return answer(commanded(object), &cmd->offer, false);
}

int rn_channel_object_flush(struct rn_object *object, union rn_cmd *cmd)
{
	rn_trunk_flush_held();
	return 0;
}

int rn_channel_object_shutdown(struct rn_object *object, union rn_cmd *cmd)
{
	struct rn_channel *channel = commanded(object);

	return PTR_ERR_OR_ZERO(channel) ?: rn_channel_shutdown(channel, cmd->timed.timeout_ms);
}

int rn_channel_object_terms(struct rn_object *object, union rn_cmd *cmd)
{
	struct rn_channel *channel = commanded(object);

	if (IS_ERR(channel))
		return -EALREADY;
	return rn_channel_lower_terms(channel, cmd->terms.max_message, cmd->terms.window);
}

/* One that has ended may still have bytes to read. */
int rn_channel_object_stream(struct rn_object *object, union rn_cmd *cmd)
{
	struct rn_channel *channel = commanded(object);
	int err = PTR_ERR_OR_ZERO(channel) ?: rn_channel_check_open(channel);

	if (err && (err != -EPIPE || IS_ERR(channel)))
		return err;
	WRITE_ONCE(object->stream, true);
	rn_queue_stir(&object->queue);
	return 0;
}

/* Makes the object of a channel that a client has asked for. The caller offers it, or discards it. */
struct rn_object *rn_channel_object_request(struct rn_channel *channel, bool takes_direct,
					    const void *data, u32 len)
{
	struct rn_object *object = rn_object_create(channel->owner, GFP_ATOMIC);
	int err;

	if (!object)
		return ERR_PTR(-ENOMEM);
	channel->ops = &channel_ops;
	channel->context = object;
	err = takes_direct ? add_hub(object, true, GFP_ATOMIC) : 0;
	become_channel(object, channel);
	err = err ?: push_event(channel, RDMANODE_REQUEST, RDMANODE_PHASE_ACCEPT, data, len);
	if (!err)
		return object;
	rn_channel_object_discard(object);
	return ERR_PTR(err);
}

void rn_channel_object_discard(struct rn_object *object)
{
	remove_hub(object);
	rn_object_free(object);
}

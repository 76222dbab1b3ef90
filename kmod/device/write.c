// SPDX-License-Identifier: GPL-2.0-only
/* Takes whole messages from the program, as far as the peer has given credit. */
#include "channel/channel.h"
#include "device/device.h"

/* The channel to @rank, if a message of @len would be accepted on it now. */
static struct rn_channel *find_room(struct rn_object *object, u32 rank, u32 len)
{
	const struct rn_object_ops *ops = rn_object_ops(object);
	struct rn_channel *channel;
	int err;

	if (!ops->channel_to)
		return ERR_PTR(-EBADFD);
	channel = ops->channel_to(object, rank);
	err = IS_ERR(channel) ? PTR_ERR(channel) : rn_channel_room(channel, len);
	return err ? ERR_PTR(err) : channel;
}

/* Whether the largest message would be accepted, or refused for good. */
bool rn_writable(struct rn_object *object)
{
	struct rn_channel *channel = find_room(object, READ_ONCE(object->blocked_rank), RN_LARGEST);

	return !IS_ERR(channel) || channel == ERR_PTR(-EPIPE);
}

static int check_head(struct rn_object *object, const struct rdmanode_record *head, size_t left)
{
	u16 flags = rn_object_ops(object)->kind == RDMANODE_CHANNEL ? RDMANODE_RECORD_RECEIPT : 0;

	if (head->type != RDMANODE_MESSAGE || head->flags & ~flags || head->reserved ||
	    head->len > left)
		return -EINVAL;
	return 0;
}

/* Leaves @from anywhere if it fails. */
static int write_record(struct rn_object *object, struct iov_iter *from,
			struct rdmanode_record *head)
{
	struct rn_channel *channel;
	struct rn_record *message;
	int err;

	if (iov_iter_count(from) < sizeof(*head))
		return -EINVAL;
	if (copy_from_iter(head, sizeof(*head), from) != sizeof(*head))
		return -EFAULT;
	err = check_head(object, head, iov_iter_count(from));
	if (err)
		return err;
	channel = find_room(object, head->rank, head->len);
	if (IS_ERR(channel))
		return PTR_ERR(channel);
	err = rn_owner_may_queue(object->owner);
	if (err)
		return err;

	message = rn_record_create(object->owner, RDMANODE_MESSAGE, head->len, GFP_KERNEL);
	if (!message)
		return -ENOMEM;
	message->head = *head;
	err = rn_record_from_iter(message, from) ? rn_channel_send(channel, message) : -EFAULT;
	if (err) {
		rn_record_free(message);
		return err;
	}
	/* The last record may leave out its padding. */
	if (iov_iter_count(from))
		iov_iter_advance(from, -head->len & 7);
	return 0;
}

ssize_t rn_write(struct rn_object *object, struct iov_iter *from, bool may_wait)
{
	size_t total = iov_iter_count(from), left;
	struct rdmanode_record head;
	int err = 0;

	while (!err && (left = iov_iter_count(from))) {
		err = write_record(object, from, &head);
		if (!err) {
			if (iov_iter_count(from))
				cond_resched();
			continue;
		}

		iov_iter_revert(from, left - iov_iter_count(from));
		if (err != -EAGAIN)
			break;
		WRITE_ONCE(object->blocked_rank, head.rank);
		if (may_wait && left == total)
			err = wait_event_interruptible(object->queue.wait,
						       find_room(object, head.rank, head.len) !=
							       ERR_PTR(-EAGAIN));
	}
	return total - iov_iter_count(from) ?: err;
}

// SPDX-License-Identifier: GPL-2.0-only
/* What an operator sees of trunks. */

#include <net/net_namespace.h>

#include "base/trace.h"
#include "trunk/trunk.h"

/* Its lock keeps a trunk, and the trunk's namespace, while it is described. */
static DEFINE_XARRAY_ALLOC1(shown);

int rn_trunk_show(struct rn_trunk *trunk)
{
	return xa_alloc(&shown, &trunk->id, trunk, xa_limit_31b, GFP_KERNEL);
}

void rn_trunk_hide(struct rn_trunk *trunk)
{
	xa_erase(&shown, trunk->id);
}

static void describe(struct rn_trunk *trunk, struct rdmanode_info *info)
{
	static const enum rdmanode_state states[] = {
		[RN_TRUNK_DIALLING] = RDMANODE_STATE_CONNECTING,
		[RN_TRUNK_UP] = RDMANODE_STATE_OPEN,
		[RN_TRUNK_DOWN] = RDMANODE_STATE_CLOSING,
	};

	spin_lock_bh(&trunk->lock);
	*info = (struct rdmanode_info){
		.kind = RDMANODE_TRUNK,
		.state = states[trunk->state],
		.flags = trunk->dialler ? RDMANODE_INFO_DIALLED : 0,
		.id = trunk->id,
		.peer = trunk->peer,
		.device = RDMANODE_NO_DEVICE,
		.channels = trunk->nr_attached,
		.sent_messages = trunk->buffers[true],
		.sent_bytes = trunk->bytes[true],
		.received_messages = trunk->buffers[false],
		.received_bytes = trunk->bytes[false],
		.stalls = trunk->stalls,
	};
	if (trunk->may_send) {
		info->local = trunk->path.local;
		info->device = trunk->path.device.device;
		info->port = trunk->path.device.port;
	}
	spin_unlock_bh(&trunk->lock);
}

/* Moves @id to the next trunk. Returns 1 if that is in @net, 0 if not, or -ENOENT. */
int rn_trunk_next(struct net *net, unsigned long *id, struct rdmanode_info *info)
{
	struct rn_trunk *trunk;
	int ret;

	xa_lock(&shown);
	trunk = xa_find(&shown, id, ULONG_MAX, XA_PRESENT);
	ret = trunk ? net_eq(trunk->net, net) : -ENOENT;
	if (ret > 0)
		describe(trunk, info);
	xa_unlock(&shown);
	return ret;
}

/* The buffer need not have been checked. */
void rn_trunk_note_buffer(struct rn_trunk *trunk, bool outgoing, const void *buffer, u32 len)
{
	u32 at = sizeof(struct rn_buffer_head);

	trunk->buffers[outgoing]++;
	trunk->bytes[outgoing] += len;
	while (trace_rdmanode_frame_enabled() && at + sizeof(struct rn_frame) <= len) {
		const struct rn_frame *frame = buffer + at;

		trace_rdmanode_frame(trunk, outgoing, le32_to_cpu(frame->slot), frame->type,
				     frame->flags, le16_to_cpu(frame->len));
		at += rn_frame_size(le16_to_cpu(frame->len));
	}
}

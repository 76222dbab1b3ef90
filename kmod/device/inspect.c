// SPDX-License-Identifier: GPL-2.0-only
/* All that only looks: one object, the limits, and the list of a namespace's trunks and objects. */

#include <linux/sched/signal.h>
#include <linux/seq_file.h>
#include <linux/user_namespace.h>
#include <net/net_namespace.h>

#include "base/addr.h"
#include "base/module.h"
#include "cm/rdma.h"
#include "device/device.h"
#include "queue/backlog.h"
#include "trunk/trunk.h"

/* A cursor goes through the ids of trunks, and from here on through those of objects. */
#define OBJECTS BIT_ULL(32)

/* Every object that has a file. Its lock keeps one from being released while it is described. */
static DEFINE_XARRAY_ALLOC1(objects);

int rn_inspect_add(struct rn_object *object)
{
	return xa_alloc(&objects, &object->id, object, xa_limit_31b, GFP_KERNEL);
}

/* Until now its state might have been freed again. */
void rn_inspect_publish(struct rn_object *object)
{
	/* Pairs with next_object(). */
	smp_store_release(&object->listed, true);
}

void rn_inspect_remove(struct rn_object *object)
{
	xa_erase(&objects, object->id);
}

static void describe(struct rn_object *object, struct rdmanode_info *info)
{
	const struct rn_object_ops *ops = rn_object_ops(object);

	*info = (struct rdmanode_info){
		.kind = ops->kind,
		.id = object->id,
		.uid = from_kuid_munged(current_user_ns(), object->owner->uid),
		.pid = pid_vnr(object->owner->process),
		.device = RDMANODE_NO_DEVICE,
	};
	if (ops->describe)
		ops->describe(object, info);
	/* While the object is blank, a command may yet take its backlog away again. */
	if (ops->kind != RDMANODE_BLANK && object->backlog)
		info->requests = READ_ONCE(object->backlog->len);
	if (READ_ONCE(object->queue.ended))
		info->state = RDMANODE_STATE_ENDED;
}

int rn_inspect_info(struct rn_object *object, union rn_cmd *cmd)
{
	describe(object, &cmd->info.info);
	return cmd->info.reserved ? -EINVAL : 0;
}

void rn_inspect_fdinfo(struct seq_file *out, struct file *file)
{
	static const char *const kinds[] = { RDMANODE_KIND_NAMES };
	static const char *const states[] = { RDMANODE_STATE_NAMES };
	struct rdmanode_info info;

	describe(file->private_data, &info);
	seq_printf(out, "rdmanode-id:\t%u\nkind:\t%s\nstate:\t%s\nname:\t%*pEhp\n", info.id,
		   kinds[info.kind], states[info.state], (int)info.name.len, info.name.text);
	seq_printf(out, "local:\t[%pI6c]:%u\npeer:\t[%pI6c]:%u\ntrunk:\t%u\nrequests:\t%u\n",
		   info.local.ip, info.local.port, info.peer.ip, info.peer.port, info.trunk,
		   info.requests);
	seq_printf(out, "sent:\t%llu %llu\nreceived:\t%llu %llu\n", info.sent_messages,
		   info.sent_bytes, info.received_messages, info.received_bytes);
	seq_printf(out, "unread:\t%llu\nunsent:\t%llu\nstalls:\t%llu\n", info.unread, info.unsent,
		   info.stalls);
	if (info.kind == RDMANODE_MESH)
		seq_printf(out, "rank:\t%u\nsize:\t%u\n", info.rank, info.size);
}

/* Moves @id to the next object. Returns 1 if the caller may see it, 0 if not, or -ENOENT. */
static int next_object(struct net *net, bool sees_all, unsigned long *id,
		       struct rdmanode_info *info)
{
	struct rn_object *object;
	int ret = -ENOENT;

	xa_lock(&objects);
	object = xa_find(&objects, id, ULONG_MAX, XA_PRESENT);
	if (object) /* pairs with rn_inspect_publish() */
		ret = smp_load_acquire(&object->listed) && net_eq(object->owner->net, net) &&
		      (sees_all || uid_eq(object->owner->uid, current_euid()));
	if (ret > 0)
		describe(object, info);
	xa_unlock(&objects);
	return ret;
}

static int next_entry(struct net *net, bool sees_all, u64 *cursor, struct rdmanode_info *info)
{
	unsigned long id = (u32)*cursor;
	u64 part = *cursor & OBJECTS;
	int ret = part ? next_object(net, sees_all, &id, info) : rn_trunk_next(net, &id, info);

	if (ret >= 0)
		*cursor = part | (id + 1);
	else if (!part)
		*cursor = OBJECTS;
	return part ? ret : max(ret, 0);
}

/* Whoever asks counts, and not whoever opened the descriptor, which may have been passed on. */
int rn_inspect_list(struct rn_object *object, union rn_cmd *cmd)
{
	struct rdmanode_info __user *entries = u64_to_user_ptr(cmd->list.entries);
	struct net *net = object->owner->net;
	bool sees_all = ns_capable_noaudit(net->user_ns, CAP_NET_ADMIN);
	u32 room = min_t(u32, cmd->list.count, INT_MAX), count = 0;
	struct rdmanode_info info;

	while (count < room && !fatal_signal_pending(current)) {
		int ret = next_entry(net, sees_all, &cmd->list.cursor, &info);

		if (ret < 0)
			break;
		if (ret && copy_to_user(&entries[count++], &info, sizeof(info)))
			return -EFAULT;
		cond_resched();
	}
	return count;
}

int rn_inspect_limits(struct rn_object *object, union rn_cmd *cmd)
{
	struct rn_cm_path path = { .device = RDMANODE_NO_DEVICE };
	struct rdmanode_addr local = cmd->limits.local;
	int err = rn_addr_check_host(&local);

	if (!err && !rn_addr_is_local(object->owner->net, &local))
		err = -EADDRNOTAVAIL;
	if (err)
		return err;
	if (!rn_addr_is_loopback(&local))
		err = rn_rdma_find_device(object->owner->net, &local, &path);
	cmd->limits.limits = (struct rdmanode_limits){
		.device = path.device,
		.port = path.port,
		.max_name = RDMANODE_MAX_NAME,
		.max_message = RDMANODE_MAX_MESSAGE,
		.max_data = RDMANODE_MAX_DATA,
		.max_window = RDMANODE_MAX_WINDOW,
		.max_clients = READ_ONCE(rn_params.user_channels),
		.max_sends = RDMANODE_MAX_RECEIPTS,
	};
	return err == -ENODEV || err == -EADDRNOTAVAIL ? 0 : err;
}

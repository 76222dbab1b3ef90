// SPDX-License-Identifier: GPL-2.0-only
/* Every trunk, by namespace and peer; how one is dialled or admitted, and how it leaves. */
#include <linux/hashtable.h>
#include <linux/jhash.h>
#include <linux/slab.h>
#include <linux/wait_bit.h>
#include <net/net_namespace.h>

#include "base/addr.h"
#include "base/module.h"
#include "trunk/trunk.h"

#define MAX_REDIALS 3

/* A trunk stays until its link is released, so the caps count those that are going too. */
static DEFINE_HASHTABLE(trunks, 10);
static DEFINE_SPINLOCK(trunks_lock);
static LIST_HEAD(held_trunks);
static DEFINE_PER_CPU(struct work_struct, flushes);
static unsigned int nr_inbound;
static atomic_t nr_trunks;

static u32 hash_of(struct net *net, const struct rdmanode_addr *peer)
{
	return jhash(peer->ip, sizeof(peer->ip), hash32_ptr(net));
}

static bool joins(const struct rn_trunk *trunk, struct net *net, const struct rdmanode_addr *peer)
{
	return net_eq(trunk->net, net) && rn_addr_same_host(&trunk->peer, peer);
}

static bool is_inbound(const struct rn_trunk *trunk)
{
	return !trunk->dialler && !rn_trunk_is_local(trunk);
}

static struct rn_trunk *create(struct net *net, const struct rdmanode_addr *peer,
			       const struct rn_trunk_user *user)
{
	struct rn_trunk *trunk = kzalloc(sizeof(*trunk), GFP_KERNEL_ACCOUNT);

	if (!trunk)
		return NULL;
	rn_trunk_init(trunk);
	trunk->user = user;
	trunk->net = get_net(net);
	trunk->peer = *peer;
	trunk->peer.port = 0;
	trunk->path.local = rn_addr_loopback;
	trunk->path.device.device = RDMANODE_NO_DEVICE;
	if (rn_trunk_show(trunk)) {
		put_net(net);
		kfree(trunk);
		return NULL;
	}
	atomic_inc(&nr_trunks);
	return trunk;
}

static void free_trunk(struct kref *ref)
{
	kfree(container_of(ref, struct rn_trunk, ref));
}

void rn_trunk_put(struct rn_trunk *trunk)
{
	kref_put(&trunk->ref, free_trunk);
}

/* Ends a trunk that has no link, or no longer has one, and drops the link's reference. */
void rn_trunk_abandon(struct rn_trunk *trunk, int err)
{
	spin_lock_bh(&trunks_lock);
	if (hash_hashed(&trunk->node))
		nr_inbound -= is_inbound(trunk);
	hash_del(&trunk->node);
	list_del_init(&trunk->held);
	spin_unlock_bh(&trunks_lock);

	spin_lock_bh(&trunk->lock);
	trunk->link = NULL;
	rn_trunk_fail(trunk, err, 0);
	xa_destroy(&trunk->slots);
	spin_unlock_bh(&trunk->lock);

	rn_trunk_hide(trunk);
	cancel_delayed_work_sync(&trunk->tick);
	kvfree(trunk->refusals);
	if (trunk->dialler)
		rn_owner_uncharge(trunk->dialler, RDMANODE_QUOTA_DIALS);
	put_net(trunk->net);
	rn_trunk_put(trunk);
	if (atomic_dec_and_test(&nr_trunks))
		wake_up_var(&nr_trunks);
}

static void link_up(void *context, const void *data, u32 len)
{
	struct rn_trunk *trunk = context;
	struct rn_hello theirs;
	int err = rn_hello_check(&theirs, data, len);

	spin_lock_bh(&trunk->lock);
	if (err)
		rn_trunk_fail(trunk, err, 0);
	else if (trunk->state == RN_TRUNK_DIALLING)
		rn_trunk_greet(trunk, &theirs);
	else
		rn_trunk_pump(trunk);
	spin_unlock_bh(&trunk->lock);
}

static int link_errno(const struct rdmanode_status *status, const void *data, u32 len)
{
	struct rn_hello theirs;

	switch (status->error) {
	case ECONNABORTED:
		if (rn_hello_check(&theirs, data, len) == -EPROTONOSUPPORT)
			return -EPROTONOSUPPORT;
		return -ECONNREFUSED;
	case ENOTCONN:
	case ESTALE:
		return -ECONNRESET;
	default:
		return -status->error;
	}
}

static void link_down(void *context, const struct rdmanode_status *status, const void *data,
		      u32 len)
{
	struct rn_trunk *trunk = context;

	spin_lock_bh(&trunk->lock);
	trunk->link = NULL;
	/* The peer knew our QP's number from before a reboot, and has now let go of it. */
	if (trunk->state != RN_TRUNK_DIALLING || status->error != ESTALE ||
	    ++trunk->redials > MAX_REDIALS)
		rn_trunk_fail(trunk, link_errno(status, data, len), status->transport);
	spin_unlock_bh(&trunk->lock);
}

static void dial_host(struct rn_trunk *trunk)
{
	struct rn_link *link = rn_qp_link_create(&trunk->hello, sizeof(trunk->hello),
						 le32_to_cpu(trunk->hello.peer_timeout_ms));
	struct rdmanode_addr peer = trunk->peer;
	int err;

	if (!link) {
		rn_trunk_abandon(trunk, -ENOMEM);
		return;
	}
	peer.port = rn_params.trunk_port;
	rn_trunk_use_link(trunk, link);
	err = rn_qp_link_dial(link, trunk->dialler, &trunk->source, &peer);
	if (err)
		rn_trunk_abandon(trunk, err);
}

static void link_released(void *context)
{
	struct rn_trunk *trunk = context;

	if (READ_ONCE(trunk->state) == RN_TRUNK_DIALLING)
		dial_host(trunk);
	else
		rn_trunk_abandon(trunk, -ECONNRESET);
}

static const struct rn_link_user link_user = {
	.up = link_up,
	.received = rn_trunk_received,
	.sent = rn_trunk_sent,
	.down = link_down,
	.released = link_released,
};

void rn_trunk_use_link(struct rn_trunk *trunk, struct rn_link *link)
{
	link->user = &link_user;
	link->context = trunk;
	link->path = &trunk->path;
	spin_lock_bh(&trunk->lock);
	trunk->link = link;
	spin_unlock_bh(&trunk->lock);
}

static bool over_cap(const struct rn_trunk *trunk)
{
	unsigned int from_source = 0;
	struct rn_trunk *other;

	lockdep_assert_held(&trunks_lock);
	hash_for_each_possible(trunks, other, node, hash_of(trunk->net, &trunk->peer))
		from_source += !other->dialler && joins(other, trunk->net, &trunk->peer);
	return from_source >= READ_ONCE(rn_params.source_trunks) ||
	       nr_inbound >= READ_ONCE(rn_params.inbound_trunks);
}

/* Makes the accepting end of a trunk. The caller gives it a link, or abandons it. */
struct rn_trunk *rn_trunk_admit(struct net *net, const struct rdmanode_addr *peer,
				const struct rn_trunk_user *user)
{
	struct rn_trunk *trunk = create(net, peer, user);
	int err = 0;

	if (!trunk)
		return ERR_PTR(-ENOMEM);

	spin_lock_bh(&trunks_lock);
	if (is_inbound(trunk) && over_cap(trunk)) {
		err = -EBUSY;
	} else {
		hash_add(trunks, &trunk->node, hash_of(net, peer));
		nr_inbound += is_inbound(trunk);
	}
	spin_unlock_bh(&trunks_lock);

	if (!err) {
		trunk->refusals = kvzalloc(le32_to_cpu(trunk->hello.slots), GFP_KERNEL_ACCOUNT);
		if (trunk->refusals)
			return trunk;
	}
	rn_trunk_abandon(trunk, -ECONNRESET);
	return ERR_PTR(err ?: -ENOMEM);
}

static void dial_self(struct rn_trunk *trunk)
{
	struct rn_trunk *acceptor = rn_trunk_admit(trunk->net, &trunk->peer, trunk->user);
	struct rn_hello hello;
	struct rn_link *ends[2];

	if (IS_ERR(acceptor) || rn_memory_link_create(ends)) {
		if (!IS_ERR(acceptor))
			rn_trunk_abandon(acceptor, -ENOMEM);
		rn_trunk_abandon(trunk, -ENOMEM);
		return;
	}
	hello = acceptor->hello;
	rn_trunk_use_link(trunk, ends[0]);
	rn_trunk_use_link(acceptor, ends[1]);
	link_up(acceptor, &trunk->hello, sizeof(trunk->hello));
	link_up(trunk, &hello, sizeof(hello));
}

static bool leaves_from(const struct rn_trunk *trunk, const struct rdmanode_addr *source,
			bool as_routed)
{
	if (rn_addr_same_host(&trunk->source, source))
		return true;
	if (rn_addr_is_any(source))
		return trunk->as_routed;
	if (trunk->state == RN_TRUNK_UP)
		return rn_addr_same_host(&trunk->path.local, source);
	return as_routed && rn_addr_is_any(&trunk->source);
}

/* Under the trunk's lock, an open either finds it alive or does not use it. */
static bool try_enlist(struct rn_trunk *trunk, struct rn_slot *slot,
		       const struct rdmanode_addr *source, bool as_routed)
{
	bool fits;

	spin_lock(&trunk->lock);
	fits = trunk->state != RN_TRUNK_DOWN && leaves_from(trunk, source, as_routed);
	if (fits)
		rn_trunk_enlist(trunk, slot);
	spin_unlock(&trunk->lock);
	return fits;
}

/* Enlists the slot on the live trunk to @peer or, failing that, on @fresh if there is one. */
static struct rn_trunk *enlist(struct rn_slot *slot, struct net *net,
			       const struct rdmanode_addr *source, const struct rdmanode_addr *peer,
			       bool as_routed, struct rn_trunk *fresh)
{
	struct rn_trunk *trunk;

	spin_lock_bh(&trunks_lock);
	hash_for_each_possible(trunks, trunk, node, hash_of(net, peer))
		if (trunk->dialler && joins(trunk, net, peer) &&
		    try_enlist(trunk, slot, source, as_routed))
			break;
	if (!trunk && fresh) {
		trunk = fresh;
		hash_add(trunks, &trunk->node, hash_of(net, peer));
		try_enlist(trunk, slot, source, as_routed);
	}
	spin_unlock_bh(&trunks_lock);
	return trunk;
}

/*
 * Puts a slot on the trunk to @peer, dialling if there is none. The trunk may fail the slot
 * before this returns. A @source of all zeros is left to routing, and rn_addr_loopback as @peer
 * means the memory link.
 */
int rn_trunk_attach(struct rn_slot *slot, struct rn_owner *owner,
		    const struct rdmanode_addr *source, const struct rdmanode_addr *peer,
		    const struct rn_trunk_user *user)
{
	struct rn_trunk *fresh;
	bool as_routed;
	int err;

	if (enlist(slot, owner->net, source, peer, false, NULL))
		return 0;
	as_routed = !rn_addr_is_any(source) && rn_addr_is_routed(owner->net, source, peer);
	if (as_routed && enlist(slot, owner->net, source, peer, true, NULL))
		return 0;

	err = rn_owner_charge(owner, RDMANODE_QUOTA_DIALS);
	if (err)
		return err;
	fresh = create(owner->net, peer, user);
	if (!fresh) {
		rn_owner_uncharge(owner, RDMANODE_QUOTA_DIALS);
		return -ENOMEM;
	}
	fresh->dialler = owner;

	fresh->source = *source;
	fresh->as_routed = as_routed;
	if (enlist(slot, owner->net, source, peer, as_routed, fresh) != fresh)
		rn_trunk_abandon(fresh, -ECANCELED);
	else if (rn_trunk_is_local(fresh))
		dial_self(fresh);
	else
		dial_host(fresh);
	return 0;
}

/* Notes that frames were left unsent on purpose. At the latest, the next heartbeat takes them. */
void rn_trunk_hold(struct rn_trunk *trunk)
{
	spin_lock_bh(&trunks_lock);
	if (hash_hashed(&trunk->node) && list_empty(&trunk->held))
		list_add_tail(&trunk->held, &held_trunks);
	spin_unlock_bh(&trunks_lock);
}

/* Whoever held them: sending early harms nobody, and a program need not know its trunks. */
void rn_trunk_flush_held(void)
{
	struct rn_trunk *trunk;

	/* The bound keeps other programs' holds from keeping us here. */
	for (int left = atomic_read(&nr_trunks); left; left--) {
		spin_lock_bh(&trunks_lock);
		trunk = list_first_entry_or_null(&held_trunks, struct rn_trunk, held);
		if (trunk) {
			list_del_init(&trunk->held);
			spin_lock(&trunk->lock);
			rn_trunk_flush(trunk);
			spin_unlock(&trunk->lock);
		}
		spin_unlock_bh(&trunks_lock);
		if (!trunk)
			return;
	}
}

static void run_flush(struct work_struct *work)
{
	rn_trunk_flush_held();
}

/* The same, behind the work that this CPU has already: one buffer may have caused much of it. */
void rn_trunk_flush_soon(void)
{
	int cpu = get_cpu();

	queue_work_on(cpu, rn_wq, per_cpu_ptr(&flushes, cpu));
	put_cpu();
}

void rn_trunk_table_init(void)
{
	int cpu;

	for_each_possible_cpu(cpu)
		INIT_WORK(per_cpu_ptr(&flushes, cpu), run_flush);
}

/* Lets lingering channels deliver, then waits for every trunk to go. */
void rn_trunk_exit(void)
{
	struct rn_trunk *trunk;
	unsigned int bucket;

	WRITE_ONCE(rn_trunks_closing, true);
	spin_lock_bh(&trunks_lock);
	hash_for_each(trunks, bucket, trunk, node)
		mod_delayed_work(rn_wq, &trunk->tick, 0);
	spin_unlock_bh(&trunks_lock);
	wait_var_event(&nr_trunks, !atomic_read(&nr_trunks));
	rn_lobby_empty();
}

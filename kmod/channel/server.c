// SPDX-License-Identifier: GPL-2.0-only
/* Servers by namespace and name, and the open that finds one. */
#include <linux/hashtable.h>
#include <linux/jhash.h>
#include <linux/user_namespace.h>
#include <net/net_namespace.h>

#include "base/trace.h"
#include "channel/internal.h"

static DEFINE_HASHTABLE(servers, 12);
/* Held for reading across a server's request callback. */
static DEFINE_RWLOCK(servers_lock);

static u32 hash_of(struct net *net, const struct rn_name *name)
{
	return jhash(name->bytes, name->len, hash32_ptr(net));
}

static struct rn_server *find(struct net *net, const struct rn_name *name)
{
	struct rn_server *server;

	hash_for_each_possible(servers, server, node, hash_of(net, name))
		if (net_eq(server->owner->net, net) && server->name.space == name->space &&
		    server->name.len == name->len &&
		    !memcmp(server->name.bytes, name->bytes, name->len))
			break;
	return server;
}

int rn_server_register(struct rn_server *server)
{
	struct net *net = server->owner->net;
	int err = rn_port_get(net, &rn_channel_trunk_user);

	if (err)
		return err;

	write_lock_bh(&servers_lock);
	if (find(net, &server->name))
		err = -EADDRINUSE;
	else
		hash_add(servers, &server->node, hash_of(net, &server->name));
	write_unlock_bh(&servers_lock);

	if (err)
		rn_port_put(net);
	else if (server->name.space == RN_SPACE_JOB)
		rn_lobby_call();
	return err;
}

/* No request callback runs after this. It does nothing to a server that is not registered. */
void rn_server_unregister(struct rn_server *server)
{
	if (!hash_hashed(&server->node))
		return;
	write_lock_bh(&servers_lock);
	hash_del(&server->node);
	write_unlock_bh(&servers_lock);
	rn_port_put(server->owner->net);
}

static int request(struct rn_server *server, struct rn_trunk *trunk, const struct rn_frame *frame,
		   const struct rdmanode_addr *peer, const struct rn_terms *terms, const void *data,
		   u32 len)
{
	const struct rn_open *open = (const void *)frame->body;
	u32 uid = from_kuid(&init_user_ns, server->owner->uid);
	struct rn_channel *channel;
	int err;

	if (le32_to_cpu(open->uid) != RN_ANY_UID && le32_to_cpu(open->uid) != uid)
		return -EACCES;
	channel = rn_channel_create(server->owner, GFP_ATOMIC);
	if (IS_ERR(channel))
		return PTR_ERR(channel);
	channel->state = RN_CHANNEL_REQUESTED;
	channel->peer = *peer;
	channel->uid = uid;
	trace_rdmanode_channel(channel, &channel->peer, "requested", 0);
	channel->terms = *terms;
	rn_terms_limit(&channel->terms, &server->terms);

	err = rn_trunk_bind(trunk, &channel->slot, le32_to_cpu(frame->slot));
	if (err)
		goto put;
	/* The trunk's reference. */
	rn_channel_get(channel);
	err = server->request(server, channel, data, len);
	if (!err)
		return 0;

	rn_trunk_detach(&channel->slot, false);
	rn_channel_put(channel);
put:
	rn_channel_put(channel);
	return err;
}

/* Only this host's own word for the addresses counts. */
static int check_ends(const struct rn_server *server, const struct rn_trunk *trunk,
		      const void *said, struct rdmanode_addr *peer)
{
	struct in6_addr ends[2];

	static_assert(sizeof(ends) == sizeof(struct rn_ends));
	if (said && rn_trunk_is_local(trunk)) {
		memcpy(ends, said, sizeof(ends));
	} else {
		memcpy(&ends[0], trunk->peer.ip, sizeof(*ends));
		memcpy(&ends[1], trunk->path.local.ip, sizeof(*ends));
	}
	/* To a mesh, loopback is what says that a rank is on the same host. */
	*peer = trunk->peer;
	if (server->name.space == RN_SPACE_PROGRAM)
		memcpy(peer->ip, &ends[0], sizeof(peer->ip));
	if (!rn_subnets_hold(&server->locals, ends[1].s6_addr))
		return -ENOENT;
	return rn_subnets_hold(&server->peers, ends[0].s6_addr) ? 0 : -EPERM;
}

int rn_server_open(struct rn_trunk *trunk, const struct rn_frame *frame)
{
	const struct rn_open *open = (const void *)frame->body;
	u32 len = le16_to_cpu(frame->len), head;
	struct rdmanode_addr peer;
	struct rn_server *server;
	struct rn_terms terms;
	struct rn_name name;
	int err;

	if (len < sizeof(*open))
		return -EPROTO;
	head = sizeof(*open) + open->name_len + (open->addressed ? sizeof(struct rn_ends) : 0);
	terms.max_message = le32_to_cpu(open->max_message);
	terms.window = le32_to_cpu(open->window);
	if (len < head || len - head > RDMANODE_MAX_DATA || !rn_terms_valid(&terms) ||
	    rn_name_make(&name, open->space, open + 1, open->name_len))
		return -EPROTO;

	read_lock(&servers_lock);
	server = find(trunk->net, &name);
	/* A job's ranks start at the same moment as its root. */
	if (!server)
		err = name.space == RN_SPACE_JOB ? -EAGAIN : -ENOENT;
	else
		err = check_ends(server, trunk,
				 open->addressed ? frame->body + head - sizeof(struct rn_ends) :
						   NULL,
				 &peer);
	if (!err)
		err = request(server, trunk, frame, &peer, &terms, frame->body + head, len - head);
	read_unlock(&servers_lock);
	return err;
}

// SPDX-License-Identifier: GPL-2.0-only
/* The trunk port. A namespace listens on it only while it has a server. */
#include <linux/cred.h>
#include <linux/hashtable.h>
#include <linux/sched/task.h>
#include <linux/slab.h>

#include "base/addr.h"
#include "base/module.h"
#include "cm/rdma.h"
#include "trunk/trunk.h"

#define BACKLOG 1024

/* ports_lock guards @node and @servers. The servers keep @net alive. */
struct port {
	struct hlist_node node;
	unsigned int servers;
	struct net *net;
	const struct rn_trunk_user *user;
	struct rn_hello hello; /* tells a peer of another version ours */
	struct rn_rdma_listener listener;
};

static DEFINE_HASHTABLE(ports, 6);
static DEFINE_MUTEX(ports_lock);
/* The port is privileged so that no user can take it, yet any user's server must open it. */
static struct cred *port_cred;

static int admit(struct rn_rdma_listener *listener, struct rn_rdma_request *request)
{
	struct port *port = container_of(listener, struct port, listener);
	struct rn_hello theirs;
	struct rn_trunk *trunk;
	struct rn_link *link;
	int err;

	err = rn_hello_check(&theirs, request->param->private_data,
			     request->param->private_data_len);
	/* Loopback is the name of the memory link, which no dial may claim. */
	if (err || rn_addr_is_loopback(&request->peer)) {
		request->refusal = &port->hello;
		request->refusal_len = sizeof(port->hello);
		return -EPROTO;
	}

	trunk = rn_trunk_admit(port->net, &request->peer, port->user);
	if (IS_ERR(trunk))
		return PTR_ERR(trunk);
	link = rn_qp_link_create(&trunk->hello, sizeof(trunk->hello),
				 le32_to_cpu(trunk->hello.peer_timeout_ms));
	if (!link) {
		rn_trunk_abandon(trunk, -ENOMEM);
		return -ENOMEM;
	}

	rn_trunk_use_link(trunk, link);
	spin_lock_bh(&trunk->lock);
	/* The first frames may arrive before the link says that it is up. */
	rn_trunk_greet(trunk, &theirs);
	rn_qp_link_accept(link, request);
	spin_unlock_bh(&trunk->lock);
	return 0;
}

static int listen(struct port *port)
{
	struct rn_rdma_binding binding = { .net = port->net, .local.port = rn_params.trunk_port };
	const struct cred *old = override_creds(port_cred);
	int err;

	port->listener.request = admit;
	err = rn_rdma_listen(&port->listener, &binding, BACKLOG);
	revert_creds(old);
	return err;
}

static struct port *find(struct net *net)
{
	struct port *port;

	lockdep_assert_held(&ports_lock);
	hash_for_each_possible(ports, port, node, (unsigned long)net)
		if (port->net == net)
			break;
	return port;
}

int rn_port_get(struct net *net, const struct rn_trunk_user *user)
{
	struct port *port;
	int err;

	guard(mutex)(&ports_lock);
	port = find(net);
	if (port) {
		port->servers++;
		return 0;
	}

	port = kzalloc(sizeof(*port), GFP_KERNEL_ACCOUNT);
	if (!port)
		return -ENOMEM;
	port->servers = 1;
	port->net = net;
	port->user = user;
	rn_hello_fill(&port->hello);

	err = listen(port);
	if (!err) {
		hash_add(ports, &port->node, (unsigned long)net);
		return 0;
	}
	kfree(port);
	/* EADDRINUSE would say that the server's name is taken. */
	return err == -EADDRINUSE ? -EISCONN : err;
}

void rn_port_put(struct net *net)
{
	struct port *port;

	guard(mutex)(&ports_lock);
	port = find(net);
	if (--port->servers)
		return;
	hash_del(&port->node);
	rn_rdma_unlisten(&port->listener);
	kfree(port);
}

int rn_port_init(void)
{
	port_cred = prepare_kernel_cred(&init_task);
	return port_cred ? 0 : -ENOMEM;
}

void rn_port_exit(void)
{
	put_cred(port_cred);
}

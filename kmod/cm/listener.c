// SPDX-License-Identifier: GPL-2.0-only
/* A listening RDMA-CM id. */
#include <rdma/ib_cm.h>

#include "base/addr.h"
#include "base/module.h"
#include "cm/transport.h"

static int handle_request(struct rn_cm_listener *listener, struct rdma_cm_id *id,
			  struct rdma_cm_event *event)
{
	struct rn_cm_request request = { .id = id, .param = &event->param.conn };
	int err;

	rn_addr_from_socket(&request.peer, &id->route.addr.dst_addr);
	err = listener->request(listener, &request);
	if (err)
		rdma_reject(id, request.refusal, request.refusal_len,
			    request.refusal ? IB_CM_REJ_CONSUMER_DEFINED : IB_CM_REJ_NO_RESOURCES);
	else
		rn_cm_count_adopted();
	return err;
}

static int handle_event(struct rdma_cm_id *id, struct rdma_cm_event *event)
{
	struct rn_cm_listener *listener = id->context;

	if (event->event == RDMA_CM_EVENT_CONNECT_REQUEST)
		return handle_request(listener, id, event);
	if (event->event == RDMA_CM_EVENT_DEVICE_REMOVAL) {
		WRITE_ONCE(listener->removed, true);
		queue_work(rn_slow_wq, &listener->removal);
	}
	return 0;
}

static bool destroy_id(struct rn_cm_listener *listener)
{
	struct rdma_cm_id *id = xchg(&listener->id, NULL);

	if (id)
		rdma_destroy_id(id);
	return id;
}

static void remove_device(struct work_struct *work)
{
	struct rn_cm_listener *listener = container_of(work, struct rn_cm_listener, removal);

	if (destroy_id(listener) && listener->lost)
		listener->lost(listener);
}

/*
 * Binds with the caller's credentials and writes back the address that it got. The user must
 * enforce @backlog itself: only iWARP looks at it.
 */
int rn_cm_listen(struct rn_cm_listener *listener, struct net *net, struct rdmanode_addr *local,
		 u32 backlog, bool one_family)
{
	struct sockaddr_storage socket;
	struct rdma_cm_id *id;
	int err;

	INIT_WORK(&listener->removal, remove_device);
	id = rdma_create_id(net, handle_event, listener, RDMA_PS_TCP, IB_QPT_RC);
	if (IS_ERR(id))
		return PTR_ERR(id);

	rn_addr_to_socket(&socket, local);
	err = one_family ? rdma_set_afonly(id, 1) : 0;
	err = err ?: rdma_bind_addr(id, (struct sockaddr *)&socket);
	/* A clash in which either side is a wildcard is reported as a bad address. */
	if (err == -EADDRNOTAVAIL && local->port &&
	    (rn_addr_is_any(local) || rn_addr_is_local(net, local)))
		err = -EADDRINUSE;
	err = err ?: rdma_listen(id, backlog);
	if (err) {
		rdma_destroy_id(id);
		cancel_work_sync(&listener->removal);
		return err;
	}
	rn_addr_from_socket(local, &id->route.addr.src_addr);

	/* Only now may a removal destroy the id. If one came too early to find it, repeat it. */
	xchg(&listener->id, id);
	if (READ_ONCE(listener->removed))
		queue_work(rn_slow_wq, &listener->removal);
	return 0;
}

/* The port is free, and no callback runs, when this returns. */
void rn_cm_unlisten(struct rn_cm_listener *listener)
{
	destroy_id(listener);
	cancel_work_sync(&listener->removal);
}

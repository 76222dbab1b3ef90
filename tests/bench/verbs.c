// SPDX-License-Identifier: MIT
/*
 * The peer: a careful librdmacm and libibverbs program. All its connections share one PD, CQ
 * and MR, sends are mostly unsignalled, and it sleeps on events rather than spin.
 */
#include <rdma/rdma_cma.h>

#include "echo.h"

#define PORT "7480"

static size_t size;
static struct rdma_event_channel *events;
static struct rdma_addrinfo *address;
static struct ibv_pd *pd;

static void make_qp(struct rdma_cm_id *id, int count)
{
	struct ibv_qp_init_attr shape = { .qp_type = IBV_QPT_RC,
					  .cap = { ECHO_DEPTH, ECHO_DEPTH, 1, 1, 0 } };

	if (!pd) {
		pd = ibv_alloc_pd(id->verbs);
		CHECK(pd);
		echo_set_up(pd, count, size);
	}
	shape.send_cq = echo_cq;
	shape.recv_cq = echo_cq;
	OK(rdma_create_qp(id, pd, &shape));
	id->context = echo_add(id->qp);
}

/* Returns a connection that has just been established, or NULL. */
static struct echo *handle_event(int count)
{
	struct rdma_conn_param param = { .retry_count = 7, .rnr_retry_count = 7 };
	struct rdma_cm_event *event;
	enum rdma_cm_event_type type;
	struct rdma_cm_id *id;

	OK(rdma_get_cm_event(events, &event));
	type = event->event;
	id = event->id;
	rdma_ack_cm_event(event);
	if (type == RDMA_CM_EVENT_ESTABLISHED)
		return id->context;
	if (type == RDMA_CM_EVENT_ADDR_RESOLVED) {
		OK(rdma_resolve_route(id, PATIENCE));
		return NULL;
	}
	EQUAL(type, at_a ? RDMA_CM_EVENT_ROUTE_RESOLVED : RDMA_CM_EVENT_CONNECT_REQUEST);
	make_qp(id, count);
	OK(at_a ? rdma_connect(id, &param) : rdma_accept(id, &param));
	return NULL;
}

static void start_connect(void)
{
	struct rdma_cm_id *id;

	OK(rdma_create_id(events, &id, NULL, RDMA_PS_TCP));
	OK(rdma_resolve_addr(id, NULL, address->ai_dst_addr, PATIENCE));
}

static void connect_first(const struct work *work, int count)
{
	struct rdma_addrinfo hints = { .ai_flags = at_a ? 0 : RAI_PASSIVE,
				       .ai_port_space = RDMA_PS_TCP };
	struct rdma_cm_id *listener;

	size = work->size;
	events = rdma_create_event_channel();
	OK(rdma_getaddrinfo(host_b, PORT, &hints, &address));
	if (!at_a) {
		OK(rdma_create_id(events, &listener, NULL, RDMA_PS_TCP));
		OK(rdma_bind_addr(listener, address->ai_src_addr));
		OK(rdma_listen(listener, MAX_SET_UPS));
	}
	meet();
	if (at_a)
		start_connect();
	while (!handle_event(count))
		;
}

double librdmacm_connect(const struct work *work)
{
	connect_first(work, MAX_SET_UPS + 1);
	start_clock();
	for (int started = 0, done = 0; done < set_ups(work);) {
		struct echo *established;

		for (; at_a && started < set_ups(work) && started - done < work->window; started++)
			start_connect();
		established = echo_advance(events->fd, &done) ? handle_event(0) : NULL;
		if (established && at_a)
			echo_ask(established);
	}
	return stop_clock(set_ups(work));
}

double verbs_round_trip(const struct work *work)
{
	connect_first(work, 1);
	return time_round_trips(&echo_pipe, work->size);
}

double verbs_fan_in(const struct work *work)
{
	connect_first(work, work->window);
	for (int started = 1, done = 1; done < work->window; done += !!handle_event(0))
		for (; at_a && started < work->window && started - done < 32; started++)
			start_connect();
	return echo_fan_in();
}

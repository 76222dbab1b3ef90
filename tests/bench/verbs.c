// SPDX-License-Identifier: MIT
/*
 * The peer: a careful librdmacm and libibverbs program. All its connections share one PD, CQ
 * and MR, sends are mostly unsignalled, and it sleeps on events rather than spin.
 */
#include <rdma/rdma_cma.h>

#include "echo.h"

#define PORT "7480"
#define SHAPE .qp_type = IBV_QPT_RC, .cap = { ECHO_DEPTH, ECHO_DEPTH, 1, 1, 0 }

static size_t size;
static struct rdma_event_channel *events;
static struct rdma_addrinfo *address;
static struct ibv_pd *pd;
static struct echo *first;

static void make_qp(struct rdma_cm_id *id, int count)
{
	struct ibv_qp_init_attr shape = { SHAPE };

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

static void listen_at_b(const struct work *work)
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
}

static void connect_first(const struct work *work, int count)
{
	listen_at_b(work);
	if (at_a)
		start_connect();
	while (!first)
		first = handle_event(count);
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

/* A process's first connection, with the PD, CQ and MR that it needs. Its libraries are loaded. */
double librdmacm_first_connect(const struct work *work)
{
	int done = 0;

	listen_at_b(work);
	start_clock();
	if (at_a)
		start_connect();
	while (!first)
		first = handle_event(1);
	if (at_a)
		echo_ask(first);
	while (!done)
		echo_advance(-1, &done);
	return stop_clock(1);
}

static void move_qp(struct ibv_qp *qp, struct ibv_qp_attr attr, enum ibv_qp_state state, int mask)
{
	attr.qp_state = state;
	OK(ibv_modify_qp(qp, &attr, IBV_QP_STATE | mask));
}

static struct ibv_qp *make_bare_qp(const struct ibv_qp_attr *model)
{
	struct ibv_qp_init_attr shape = { .send_cq = echo_cq, .recv_cq = echo_cq, SHAPE };
	struct ibv_qp *qp = ibv_create_qp(pd, &shape);

	CHECK(qp);
	move_qp(qp, *model, IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
	return qp;
}

static void aim_bare_qp(struct ibv_qp *qp, struct ibv_qp_attr model, uint32_t other)
{
	model.dest_qp_num = other;
	model.rq_psn = 0;
	model.sq_psn = 0;
	move_qp(qp, model, IBV_QPS_RTR,
		IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
			IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
	move_qp(qp, model, IBV_QPS_RTS,
		IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
			IBV_QP_MAX_QP_RD_ATOMIC);
}

/* Side a sends @count QP numbers over the first connection, and side b answers with its own. */
static void swap_numbers(struct ibv_qp **qps, int count, const struct ibv_qp_attr *model)
{
	uint16_t mine[32] = {}, theirs[32];

	if (!at_a)
		memcpy(theirs, echo_pipe.receive(size), sizeof(theirs));
	for (int i = 0; i < count; i++) {
		qps[i] = make_bare_qp(model);
		mine[i] = qps[i]->qp_num;
		CHECK(mine[i] == qps[i]->qp_num);
		if (!at_a) {
			echo_add(qps[i]);
			aim_bare_qp(qps[i], *model, theirs[i]);
		}
	}
	echo_pipe.send(mine, size);
	if (!at_a)
		return;
	memcpy(theirs, echo_pipe.receive(size), sizeof(theirs));
	for (int i = 0; i < count; i++)
		aim_bare_qp(qps[i], *model, theirs[i]);
}

/*
 * The floor under a direct connection: the same QPs and echoes, and their numbers swapped in one
 * round trip by verbs, with no private data, events, readiness or end.
 */
double verbs_bare_connect(const struct work *work)
{
	struct ibv_qp_attr model;
	struct ibv_qp *qps[32];

	connect_first(work, MAX_SET_UPS + 1);
	if (pd->context->device->transport_type == IBV_TRANSPORT_IWARP)
		stop(EXIT_SKIP, "iWARP connects only by the CM");
	OK(ibv_query_qp(first->qp, &model,
			IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_PORT | IBV_QP_TIMEOUT,
			&(struct ibv_qp_init_attr){}));
	start_clock();
	for (int done = 0; done < set_ups(work); done += work->window) {
		swap_numbers(qps, work->window, &model);
		for (int i = 0; at_a && i < work->window; i++)
			echo_ask(echo_add(qps[i]));
		echo_finish(work->window);
	}
	return stop_clock(set_ups(work));
}

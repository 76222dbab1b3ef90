// SPDX-License-Identifier: MIT
/*
 * The peer: a careful librdmacm and libibverbs program. All its connections share one PD, CQ
 * and MR, sends are mostly unsignalled, and it sleeps on events rather than spin.
 */
#include <poll.h>
#include <rdma/rdma_cma.h>

#include "bench.h"

#define PORT "7480"
#define DEPTH 16
#define SIGNAL_EVERY 8

struct connection {
	struct rdma_cm_id *id;
	uint32_t number;
	unsigned int sends;
	char *in, *out;
};

static struct connection connections[MAX_SET_UPS + 1];
static int nr_connections;
static size_t size;
static struct rdma_event_channel *events;
static struct rdma_addrinfo *address;
static struct ibv_comp_channel *completions;
static struct ibv_pd *pd;
static struct ibv_cq *cq;
static struct ibv_mr *mr;

static void share_device(struct ibv_context *context, int count)
{
	void *memory = calloc(2 * count, size);

	pd = ibv_alloc_pd(context);
	completions = ibv_create_comp_channel(context);
	CHECK(memory && pd && completions);
	cq = ibv_create_cq(context, MAX_SET_UPS, NULL, completions, 0);
	mr = ibv_reg_mr(pd, memory, 2 * count * size, IBV_ACCESS_LOCAL_WRITE);
	CHECK(cq && mr);
	OK(ibv_req_notify_cq(cq, 0));
}

static void post_receive(struct connection *connection)
{
	struct ibv_sge sge = { (uintptr_t)connection->in, size, mr->lkey };
	struct ibv_recv_wr *bad,
		wr = { .wr_id = (uintptr_t)connection, .sg_list = &sge, .num_sge = 1 };

	OK(ibv_post_recv(connection->id->qp, &wr, &bad));
}

static void post_send(struct connection *connection, const void *from)
{
	struct ibv_sge sge = { (uintptr_t)from, size, mr->lkey };
	struct ibv_send_wr *bad, wr = {
		.sg_list = &sge,
		.num_sge = 1,
		.opcode = IBV_WR_SEND,
		.send_flags = ++connection->sends % SIGNAL_EVERY ? 0 : IBV_SEND_SIGNALED,
	};

	OK(ibv_post_send(connection->id->qp, &wr, &bad));
}

static void make_qp(struct rdma_cm_id *id, int count)
{
	struct connection *connection = &connections[nr_connections];
	struct ibv_qp_init_attr shape = { .qp_type = IBV_QPT_RC, .cap = { DEPTH, DEPTH, 1, 1, 0 } };

	if (!pd)
		share_device(id->verbs, count);
	shape.send_cq = cq;
	shape.recv_cq = cq;
	OK(rdma_create_qp(id, pd, &shape));
	id->context = connection;
	connection->id = id;
	connection->number = nr_connections++;
	connection->in = (char *)mr->addr + 2 * connection->number * size;
	connection->out = connection->in + size;
	post_receive(connection);
}

/* Returns a connection that has just been established, or NULL. */
static struct connection *handle_event(int count)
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

static struct connection *connect_first(const struct work *work, int count)
{
	struct rdma_addrinfo hints = { .ai_flags = at_a ? 0 : RAI_PASSIVE,
				       .ai_port_space = RDMA_PS_TCP };
	struct connection *connection = NULL;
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
	while (!connection)
		connection = handle_event(count);
	return connection;
}

static void await_completion(void)
{
	void *context;

	OK(ibv_get_cq_event(completions, &cq, &context));
	ibv_ack_cq_events(cq, 1);
	OK(ibv_req_notify_cq(cq, 0));
}

static struct connection *next_arrival(void)
{
	struct ibv_wc wc;

	while (ibv_poll_cq(cq, 1, &wc) > 0) {
		OK(wc.status);
		if (wc.opcode == IBV_WC_RECV)
			return (struct connection *)(uintptr_t)wc.wr_id;
	}
	return NULL;
}

/* Sleeps once, and returns the number of echoes that this finished. */
static int advance(void)
{
	struct pollfd fds[] = { { completions->fd, POLLIN, 0 }, { events->fd, POLLIN, 0 } };
	struct connection *connection;
	int done = 0;

	CHECK(poll(fds, 2, -1) > 0);
	if (fds[0].revents)
		await_completion();
	for (; fds[0].revents && (connection = next_arrival()); done++) {
		if (at_a)
			check_stamp(connection->in, size, connection->number);
		else
			post_send(connection, connection->in);
	}
	connection = fds[1].revents ? handle_event(MAX_SET_UPS + 1) : NULL;
	if (connection && at_a) {
		stamp(connection->out, size, connection->number, false);
		post_send(connection, connection->out);
	}
	return done;
}

double librdmacm_connect(const struct work *work)
{
	double begun;

	connect_first(work, MAX_SET_UPS + 1);
	begun = now_us();
	for (int started = 0, done = 0; done < set_ups(work); done += advance())
		for (; at_a && started < set_ups(work) && started - done < work->window; started++)
			start_connect();
	return (now_us() - begun) / set_ups(work);
}

/* An echo goes out of the buffer that it came into. */
static void send_payload(const void *payload, size_t len)
{
	struct connection *connection = connections;

	post_send(connection,
		  payload == connection->in ? payload : memcpy(connection->out, payload, len));
}

static const void *receive_payload(size_t len)
{
	while (!next_arrival())
		await_completion();
	post_receive(connections);
	return connections->in;
}

double verbs_round_trip(const struct work *work)
{
	connect_first(work, 1);
	return time_round_trips(&(struct pipe){ send_payload, receive_payload }, work->size);
}

// SPDX-License-Identifier: MIT
/*
 * How jobs wire themselves up without us. Whatever listens does so before the clock starts, so
 * that no peer ever has to retry.
 */
#include <arpa/inet.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <rdma/rdma_cma.h>

#include "../common/mpiexec.h"
#include "ranks.h"

#define TCP_PORT "7490"
#define FIRST_CM_PORT 7500
#define ACK_TIMEOUT 19
#define RNR_TIMER 12

/* What one QP's peer must know. */
struct card {
	union ibv_gid gid;
	uint32_t qp_num;
};

static struct addrinfo *root;
static int listener, sockets[RANKS];
static struct ibv_port_attr port;
static struct ibv_gid_entry gid;

static int tcp_socket(void)
{
	int fd = socket(root->ai_family, SOCK_STREAM, 0), one = 1;

	OK(setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &one, sizeof(one)));
	OK(setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &one, sizeof(one)));
	return fd;
}

/* Before any rank exists. */
static void listen_on_tcp(void)
{
	OK(getaddrinfo(host_a, TCP_PORT, &(struct addrinfo){ .ai_socktype = SOCK_STREAM }, &root));
	if (at_a) {
		listener = tcp_socket();
		OK(bind(listener, root->ai_addr, root->ai_addrlen) || listen(listener, RANKS));
	}
	meet();
}

static void put(int fd, const void *bytes, size_t len)
{
	EQUAL(send(fd, bytes, len, 0), len);
}

static void get(int fd, void *bytes, size_t len)
{
	EQUAL(recv(fd, bytes, len, MSG_WAITALL), len);
}

/* Each rank gives a card for every other, and gets just those that are for itself. */
static void swap_cards(struct card *cards)
{
	static struct card all[RANKS][RANKS];
	struct {
		uint32_t rank;
		struct card cards[RANKS];
	} hello = { .rank = rank };

	memcpy(rank ? hello.cards : all[0], cards, sizeof(hello.cards));
	if (rank) {
		sockets[0] = tcp_socket();
		OK(connect(sockets[0], root->ai_addr, root->ai_addrlen));
		put(sockets[0], &hello, sizeof(hello));
		get(sockets[0], cards, sizeof(hello.cards));
		return;
	}
	for (uint32_t i = 1; i < RANKS; i++) {
		int fd = accept(listener, NULL, NULL);

		get(fd, &hello, sizeof(hello));
		sockets[hello.rank] = fd;
		memcpy(all[hello.rank], hello.cards, sizeof(hello.cards));
	}
	for (uint32_t to = RANKS; to--;) {
		for (uint32_t from = 0; from < RANKS; from++)
			cards[from] = all[from][to];
		if (to)
			put(sockets[to], cards, sizeof(hello.cards));
	}
}

/* A packet for a QP that is not ready would cost a whole ACK timeout. */
static void tcp_barrier(void)
{
	char byte = 0;

	if (rank) {
		put(sockets[0], &byte, 1);
		get(sockets[0], &byte, 1);
	}
	for (uint32_t i = 1; !rank && i < RANKS; i++)
		get(sockets[i], &byte, 1);
	for (uint32_t i = 1; !rank && i < RANKS; i++)
		put(sockets[RANKS - i], &byte, 1);
}

static struct ibv_pd *open_device(void)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct ibv_context *context = devices && *devices ? ibv_open_device(*devices) : NULL;
	struct in6_addr own;

	CHECK(context);
	OK(ibv_query_port(context, 1, &port));
	EQUAL(inet_pton(AF_INET6, strchr(self, ':') ? self : text("::ffff:%s", self), &own), 1);
	for (uint32_t i = 0; memcmp(&gid.gid, &own, sizeof(own)); i++)
		OK(ibv_query_gid_ex(context, 1, i, &gid, 0));
	return ibv_alloc_pd(context);
}

static void make_ready(struct ibv_qp *qp, const struct card *card)
{
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_INIT,
		.port_num = 1,
		.path_mtu = port.active_mtu,
		.dest_qp_num = card->qp_num,
		.min_rnr_timer = RNR_TIMER,
		.ah_attr = { .grh = { card->gid, .sgid_index = gid.gid_index, .hop_limit = 64 },
			     .is_global = 1,
			     .port_num = 1 },
		.timeout = ACK_TIMEOUT,
		.retry_cnt = 7,
		.rnr_retry = 7,
	};

	OK(ibv_modify_qp(qp, &attr,
			 IBV_QP_STATE | IBV_QP_PORT | IBV_QP_PKEY_INDEX | IBV_QP_ACCESS_FLAGS));
	attr.qp_state = IBV_QPS_RTR;
	OK(ibv_modify_qp(qp, &attr,
			 IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
				 IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER));
	attr.qp_state = IBV_QPS_RTS;
	OK(ibv_modify_qp(qp, &attr,
			 IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
				 IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC));
}

static void connect_by_tcp(void)
{
	struct ibv_pd *pd = open_device();
	struct card cards[RANKS] = {};

	share_verbs(pd);
	for (uint32_t i = 1; i < RANKS; i++) {
		struct ibv_qp_init_attr shape = qp_shape();
		uint32_t other = (rank + i) % RANKS;

		qps[other] = ibv_create_qp(pd, &shape);
		CHECK(qps[other]);
		cards[other] = (struct card){ gid.gid, qps[other]->qp_num };
	}
	swap_cards(cards);
	for (uint32_t i = 1; i < RANKS; i++)
		make_ready(qps[(rank + i) % RANKS], &cards[(rank + i) % RANKS]);
	post_receives();
	tcp_barrier();
}

static void connect_and_greet(void)
{
	connect_by_tcp();
	greet_by_qps();
}

double tcp_mesh_up(const struct work *work)
{
	listen_on_tcp();
	return time_ranks(&(struct steps){ NULL, connect_and_greet, NULL }, 1);
}

double tcp_mesh_qps(const struct work *work)
{
	listen_on_tcp();
	return time_ranks(&(struct steps){ NULL, connect_by_tcp, greet_by_qps }, 1);
}

/* A rank may be one barrier ahead, so each source has two receives. */
static void prepare_barriers(void)
{
	connect_by_tcp();
	post_receives();
}

static void run_barriers(void)
{
	unsigned int heard[RANKS] = {};

	for (unsigned int n = 1; n <= BARRIERS; n++) {
		for (uint32_t distance = 1; distance < RANKS; distance *= 2) {
			post_send_to((rank + distance) % RANKS);
			while (heard[(rank + RANKS - distance) % RANKS] < n) {
				uint32_t from = await_message();

				heard[from]++;
				post_receive_from(from);
			}
		}
	}
}

double verbs_barrier(const struct work *work)
{
	listen_on_tcp();
	return time_ranks(&(struct steps){ prepare_barriers, run_barriers, NULL }, BARRIERS);
}

/* Open MPI cannot sleep in a barrier. The nearest that it has is to yield whenever it is idle. */
double mpi_barrier(const struct work *work)
{
	char *output = run_mpiexec(
		RANKS / 2, text("--mca mpi_yield_when_idle 1 bench-mpi/barrier %d", BARRIERS));
	char *figure = strstr(output, "barrier_us=");

	CHECK(figure || !at_a);
	return figure ? strtod(figure + strlen("barrier_us="), NULL) : 0;
}

static struct rdma_event_channel *events;
static struct sockaddr *cm_addresses[RANKS];

static struct sockaddr *cm_address(const char *host, uint32_t of)
{
	struct addrinfo *found;

	OK(getaddrinfo(host, text("%u", FIRST_CM_PORT + of), NULL, &found));
	return found->ai_addr;
}

static void listen_on_cm(void)
{
	struct rdma_cm_id *id;

	for (uint32_t other = 0; other < RANKS; other++)
		cm_addresses[other] = cm_address(other < RANKS / 2 ? host_a : host_b, other);
	events = rdma_create_event_channel();
	OK(rdma_create_id(events, &id, NULL, RDMA_PS_TCP));
	OK(rdma_bind_addr(id, cm_address(strchr(self, ':') ? "::" : "0.0.0.0", rank)));
	OK(rdma_listen(id, RANKS));
}

static void make_cm_qp(struct rdma_cm_id *id, uint32_t other)
{
	static struct ibv_pd *pd;
	struct ibv_qp_init_attr shape;

	if (!pd) {
		pd = ibv_alloc_pd(id->verbs);
		share_verbs(pd);
	}
	shape = qp_shape();
	OK(rdma_create_qp(id, pd, &shape));
	qps[other] = id->qp;
	post_receive_from(other);
}

/* Returns whether a connection is now established. */
static bool handle_event(void)
{
	struct rdma_conn_param param = { &rank, sizeof(rank), .retry_count = 7,
					 .rnr_retry_count = 7 };
	struct rdma_cm_event *event;
	enum rdma_cm_event_type type;
	struct rdma_cm_id *id;
	uint32_t other;

	OK(rdma_get_cm_event(events, &event));
	type = event->event;
	id = event->id;
	other = (uintptr_t)id->context;
	if (type == RDMA_CM_EVENT_CONNECT_REQUEST)
		memcpy(&other, event->param.conn.private_data, sizeof(other));
	rdma_ack_cm_event(event);

	if (type == RDMA_CM_EVENT_ADDR_RESOLVED) {
		OK(rdma_resolve_route(id, PATIENCE));
	} else if (type == RDMA_CM_EVENT_ROUTE_RESOLVED) {
		make_cm_qp(id, other);
		OK(rdma_connect(id, &param));
	} else if (type != RDMA_CM_EVENT_ESTABLISHED) {
		EQUAL(type, RDMA_CM_EVENT_CONNECT_REQUEST);
		make_cm_qp(id, other);
		OK(rdma_accept(id, &param));
	}
	return type == RDMA_CM_EVENT_ESTABLISHED;
}

/* Each rank connects to the half that follow it, all at once, so both sides do the same work. */
static void connect_by_cm(void)
{
	for (uint32_t i = 1; i <= (RANKS - !at_a) / 2U; i++) {
		uintptr_t other = (rank + i) % RANKS;
		struct rdma_cm_id *id;

		OK(rdma_create_id(events, &id, (void *)other, RDMA_PS_TCP));
		OK(rdma_resolve_addr(id, NULL, cm_addresses[other], PATIENCE));
	}
	for (uint32_t done = 0; done < RANKS - 1;)
		done += handle_event();
}

double librdmacm_mesh_qps(const struct work *work)
{
	return time_ranks(&(struct steps){ listen_on_cm, connect_by_cm, greet_by_qps }, 1);
}

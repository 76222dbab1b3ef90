// SPDX-License-Identifier: MIT
/* Connections by address, between two programs of ours. */
#include <poll.h>
#include <sched.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "connection.h"

static char data[512];

struct limits data_limits(void)
{
	if (!is_iwarp())
		return (struct limits){ 56, 196, 148 };
	return (struct limits){ 251, 251, 251 };
}

size_t round_len(int round, bool asks)
{
	struct limits limits = data_limits();

	if (round < 4)
		return round / 2;
	return asks ? limits.connect : round % 2 ? limits.reject : limits.accept;
}

void check_data(const void *bytes, size_t got, size_t len, unsigned int seed)
{
	CHECK(got >= len && is_filled(bytes, len, seed));
	while (len < got)
		OK(((const char *)bytes)[len++]);
}

static void check_result(size_t len, unsigned int seed)
{
	check_data(result.data, result.len, len, seed);
	CHECK(result.padded || result.len == len);
}

TEST(connection_carries_private_data_on_connect_accept_and_reject, DEVICE)
{
	struct rdmanode *listener, *connection;
	char *address;

	listener = listen_at_b(NULL, &address);
	fill(data, sizeof(data), at_a);
	for (int round = 0; round < ROUNDS; round++) {
		size_t ask = round_len(round, true), answer = round_len(round, false);
		bool reject = round % 2;

		if (at_a) {
			EQUAL(rdmanode_connect(&connection, address,
					       WITH(.data = data, .data_len = ask), PATIENCE),
			      reject ? -ECONNABORTED : 0);
			check_result(answer, 0);
		} else {
			OK(rdmanode_take(&connection, listener, WITH(), PATIENCE));
			check_result(ask, 1);
			OK(reject ? rdmanode_reject(connection, data, answer) :
				    rdmanode_accept(connection, data, answer, PATIENCE));
		}
		CHECK(is_host(&result.status.peer, peer));
		meet();
		rdmanode_close(connection);
	}
}

TEST(connection_private_data_over_the_limit_is_an_error_that_states_it, DEVICE)
{
	struct limits limits = data_limits();
	struct rdmanode *listener, *connection;
	char *address;

	listener = listen_at_b(NULL, &address);
	if (at_a) {
		for (size_t len = limits.connect + 1; len < sizeof(data); len += 256) {
			EQUAL(rdmanode_connect(&connection, address,
					       WITH(.data = data, .data_len = len), PATIENCE),
			      -EMSGSIZE);
			CONTAINS(result.text, text("%zu bytes", limits.connect));
		}
		OK(rdmanode_connect(&connection, address, WITH(), PATIENCE));
		return;
	}
	OK(rdmanode_take(&connection, listener, WITH(), PATIENCE));
	EQUAL(rdmanode_accept(connection, data, limits.accept + 1, PATIENCE), -EMSGSIZE);
	EQUAL(rdmanode_reject(connection, data, limits.reject + 1), -EMSGSIZE);
	CONTAINS(rdmanode_explain(connection, -EMSGSIZE, &result), text("%zu", limits.accept));
	CONTAINS(result.text, text("%zu on a reject", limits.reject));
	OK(rdmanode_accept(connection, NULL, 0, PATIENCE));
}

static void expect_timeout(const char *address, enum rdmanode_phase phase, unsigned int flags)
{
	struct rdmanode_event event = {};
	struct rdmanode *connection;
	long begun = now_ms();

	event.error = rdmanode_connect(&connection, address, WITH(.flags = flags), 3 * BRIEFLY);
	while (!event.error)
		event = next_event(connection);
	EQUAL(event.error, -ETIMEDOUT);
	EQUAL((event.report ? event.report->status : result.status).phase, phase);
	CHECK(now_ms() - begun >= 2L * BRIEFLY && now_ms() - begun < PATIENCE / 5);
}

/* 192.0.2.0/24 is the guests' own cable, and the other addresses lie off it. */
TEST(connection_failures_can_be_told_apart, GUESTS | TIME)
{
	struct rdmanode *connection, *silent;
	char *address;

	listen_at_b(NULL, &address);
	if (!at_a)
		return;
	OK(rdmanode_connect(&silent, "192.0.2.99:7", WITH(.flags = RDMANODE_NONBLOCK), PATIENCE));
	EQUAL(rdmanode_connect(&connection, text("%s:7", peer), WITH(), PATIENCE), -ECONNREFUSED);
	CHECK(result.status.phase == RDMANODE_PHASE_CONNECT && result.status.transport);
	CHECK(is_host(&result.status.peer, peer) && result.status.peer.port == 7);
	/* The listener never takes it. siw then keeps the QP, and so a close, for 10 s. */
	expect_timeout(address, RDMANODE_PHASE_CONNECT, is_iwarp() ? RDMANODE_NONBLOCK : 0);
	expect_timeout("192.0.2.98:7", RDMANODE_PHASE_RESOLVE, 0);
	EQUAL(rdmanode_connect(&connection, "198.51.100.1:7", WITH(), PATIENCE), -ENETUNREACH);
	EQUAL(result.status.phase, RDMANODE_PHASE_RESOLVE);

	OK(shell("modprobe -q dummy; ip link add plain0 up type dummy"));
	OK(shell("ip address add 203.0.113.1/24 dev plain0"));
	EQUAL(rdmanode_connect(&connection, "203.0.113.2:7", WITH(), PATIENCE), -ENODEV);
	OK(shell("ip link delete plain0"));
	EQUAL(await_end(silent), -EHOSTUNREACH);
}

/* The peer's link-layer address is known, so on iWARP it is TCP that waits. */
TEST(connection_to_a_frozen_host_ends_by_its_deadline_or_by_a_kill, GUESTS)
{
	struct rdmanode *connection;
	char *address;
	pid_t child;
	int status;

	listen_at_b(NULL, &address);
	child = at_a ? spawn() : 0;
	if (!child)
		connection = connection_pair();
	if (!at_a)
		return;
	if (!child) {
		set_cable("loss 100%");
		expect_timeout(address, RDMANODE_PHASE_CONNECT, 0);
		OK(rdmanode_shutdown(connection, 0));
		OK(rdmanode_connect(&connection, address, WITH(.flags = RDMANODE_NONBLOCK),
				    RDMANODE_FOREVER));
		EQUAL(next_event(connection).type, RDMANODE_RESOLVED);
		OK(wait_for(rdmanode_fd(connection), POLLIN, BRIEFLY));
		raise(SIGSTOP);
	}
	CHECK(waitpid(child, &status, WUNTRACED) == child && WIFSTOPPED(status));
	kill_at_once(child);
	set_cable(NULL);
}

TEST(connection_names_what_it_may_not_have, DEVICE | ROOT)
{
	struct rdmanode *connection;
	char *address;

	listen_at_b(NULL, &address);
	EQUAL(rdmanode_connect(&connection, address, WITH(.verbs.max_buffers = 1000), PATIENCE),
	      -EFBIG);
	CONTAINS(result.text, "max_buffers");
	become_user(60000);
	EQUAL(rdmanode_connect(&connection, address, WITH(.address = text("[%s]:80", self)),
			       PATIENCE),
	      -EACCES);
	CONTAINS(result.text, "CAP_NET_BIND_SERVICE");
}

TEST(connection_address_is_read_as_people_write_it, DEVICE)
{
	static const char *const bad[] = { "host",    "host:",	  "host:0", "host:65536",
					   "host:-1", "host:80x", "::1",    "[::1]7471" };
	struct rdmanode *object;

	for (size_t i = 0; i < ARRAY_SIZE(bad); i++) {
		EQUAL(rdmanode_connect(&object, bad[i], WITH(), PATIENCE), -EINVAL);
		CONTAINS(result.text, bad[i]);
	}
	OK(rdmanode_listen(&object, "*:0", WITH()));
	CHECK(result.local.port);
	OK(rdmanode_listen(&object, " 0.0.0.0:0\r\n", WITH()));
	CHECK(result.local.port && is_host(&result.local, "0.0.0.0"));
}

TEST(connection_wildcard_listener_takes_both_families, GUESTS)
{
	const char *const hosts[] = { peer, getenv("PEER6") };
	struct rdmanode *listener, *connection;

	if (!at_a)
		OK(rdmanode_listen(&listener, ":7471", WITH()));
	meet();
	for (size_t i = 0; i < ARRAY_SIZE(hosts); i++) {
		if (at_a) {
			OK(rdmanode_connect(&connection, text("[%s]:7471", hosts[i]), WITH(),
					    PATIENCE));
		} else {
			OK(rdmanode_take(&connection, listener, WITH(), PATIENCE));
			OK(rdmanode_accept(connection, NULL, 0, PATIENCE));
		}
		CHECK(is_host(&result.status.peer, hosts[i]));
	}
}

TEST(connection_backlog_is_enforced, DEVICE)
{
	struct rdmanode *listener, *connection;
	char *address;

	listener = listen_at_b(WITH(.backlog = 2), &address);
	for (int i = 0; i < 2; i++) {
		if (at_a)
			OK(rdmanode_connect(&connection, address, WITH(.flags = RDMANODE_NONBLOCK),
					    PATIENCE));
		EQUAL(next_event(at_a ? connection : listener).type,
		      at_a ? RDMANODE_RESOLVED : RDMANODE_PENDING);
	}
	meet();
	if (at_a)
		EQUAL(rdmanode_connect(&connection, address, WITH(), PATIENCE),
		      is_iwarp() ? -ECONNABORTED : -EBUSY);
}

#define FLOOD 1000
#define BACKLOG 16

/* Returns an epoll set that has each of them. */
static int flood(const char *address)
{
	/* siw's provider takes the 145th page of queues for an error, and small ones start there. */
	uint32_t depth = is_iwarp() ? 0 : 1;
	struct rdmanode *node, *connection;
	int epoll = epoll_create1(0);

	OK(rdmanode_node(&node));
	for (int i = 0; i < FLOOD; i++) {
		OK(rdmanode_connect(&connection, address,
				    WITH(.node = node, .flags = RDMANODE_NONBLOCK,
					 .verbs = { .send_depth = depth, .recv_depth = depth }),
				    5 * PATIENCE));
		EQUAL(next_event(connection).type, RDMANODE_RESOLVED);
		OK(epoll_ctl(epoll, EPOLL_CTL_ADD, rdmanode_fd(connection),
			     &(struct epoll_event){ EPOLLIN | EPOLLONESHOT, { connection } }));
	}
	return epoll;
}

static struct rdmanode_event next_answer(int epoll)
{
	struct epoll_event ready;

	EQUAL(epoll_wait(epoll, &ready, 1, PATIENCE), 1);
	return next_event(ready.data.ptr);
}

/* Has the kernel switch tasks at odd moments, until the test ends. */
static void jostle(void)
{
	if (spawn())
		return;
	OK(sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){ .sched_priority = 50 }));
	for (;;)
		usleep(1500);
}

/* The acceptor starts only when all but a backlog of them are refused. On iWARP those time out. */
TEST(connection_flood_at_a_small_backlog_gets_an_answer_each, DEVICE)
{
	struct rdmanode *listener, *connection;
	int epoll = -1, taken = 0;
	char *address;

	if (is_checking_kernel() && !is_iwarp())
		skip("it takes long here, so Debian's kernels run it on Soft-RoCE");
	listener = listen_at_b(WITH(.backlog = BACKLOG), &address);
	if (at_a && is_checking_kernel())
		jostle();
	if (at_a)
		epoll = flood(address);
	for (int left = !at_a ? 0 : is_iwarp() ? FLOOD : FLOOD - BACKLOG; left; left--) {
		int err = next_answer(epoll).error;

		CHECK(is_iwarp() ? err == -ECONNABORTED || err == -EHOSTUNREACH : err == -EBUSY);
	}
	meet();
	for (; !at_a && !rdmanode_take(&connection, listener, WITH(), 0); taken++)
		if (!is_iwarp())
			OK(rdmanode_accept(connection, NULL, 0, PATIENCE));
	for (int i = 0; at_a && !is_iwarp() && i < BACKLOG; i++)
		EQUAL(next_answer(epoll).type, RDMANODE_ACCEPTED);
	CHECK(at_a || taken == BACKLOG);
	meet();
	write_and_read(connection_pair(), 100);
}

TEST(connection_is_unharmed_by_a_child_that_exits, DEVICE)
{
	struct rdmanode *connection = connection_pair();
	struct rdmanode_region *region;
	struct rdmanode_remote remote;
	pid_t child;

	remote = offer(connection, &region, data, sizeof(data), RDMANODE_REMOTE_WRITE);
	child = spawn();
	if (!child)
		exit(0);
	fill(data, sizeof(data), at_a);
	reap(child);
	meet();
	if (at_a)
		OK(rdmanode_rdma_write(connection, remote, region, data, sizeof(data),
				       RDMANODE_FLUSH, PATIENCE));
	meet();
	CHECK(is_filled(data, sizeof(data), true));
}

TEST(connection_port_of_a_killed_listener_is_free_at_once, DEVICE)
{
	char *address = text("[%s]:7473", host_b);
	struct rdmanode *listener, *connection;
	pid_t child = at_a ? 0 : spawn();

	if (at_a) {
		meet();
		OK(rdmanode_connect(&connection, address, WITH(), PATIENCE));
		meet();
		EQUAL(await_end(connection), -ENOTCONN);
		return;
	}
	if (!child) {
		OK(rdmanode_listen(&listener, address, WITH()));
		meet();
		OK(rdmanode_take(&connection, listener, WITH(), PATIENCE));
		OK(rdmanode_accept(connection, NULL, 0, PATIENCE));
		meet();
		raise(SIGKILL);
	}
	EQUAL(waitpid(child, NULL, 0), child);
	OK(rdmanode_listen(&listener, address, WITH()));
}

TEST(connection_outlives_its_listener_whose_port_is_free_at_once, DEVICE)
{
	struct rdmanode *listener, *connection, *second;
	char *address;

	listener = listen_at_b(NULL, &address);
	if (at_a) {
		OK(rdmanode_connect(&connection, address, WITH(), PATIENCE));
		meet();
		OK(rdmanode_shutdown(connection, PATIENCE));
		return;
	}
	OK(rdmanode_take(&connection, listener, WITH(), PATIENCE));
	OK(rdmanode_accept(connection, NULL, 0, PATIENCE));
	EQUAL(rdmanode_listen(&second, address, WITH()), -EADDRINUSE);
	EQUAL(rdmanode_listen(&second, strrchr(address, ':'), WITH()), -EADDRINUSE);
	rdmanode_close(listener);
	OK(rdmanode_listen(&second, address, WITH()));
	meet();
	EQUAL(await_end(connection), -ENOTCONN);
}

struct ibv_qp_attr query_qp(struct rdmanode *connection)
{
	struct ibv_qp_init_attr shape;
	struct ibv_qp_attr attr;

	OK(ibv_query_qp(rdmanode_qp(connection), &attr, IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU,
			&shape));
	return attr;
}

TEST(connection_qp_is_stopped_before_the_end_is_reported, DEVICE)
{
	struct rdmanode *connection = connection_pair();

	CHECK(rdmanode_context(connection) == rdmanode_pd(connection)->context);
	meet();
	if (at_a) {
		rdmanode_close(connection);
		return;
	}
	EQUAL(await_end(connection), -ENOTCONN);
	EQUAL(query_qp(connection).qp_state, IBV_QPS_ERR);
}

TEST(connection_shutdown_ends_by_its_deadline_when_the_peer_is_frozen, GUESTS)
{
	struct rdmanode *connection = connection_pair();

	meet();
	if (!at_a)
		return;
	set_cable("loss 100%");
	/* iWARP has closed as soon as TCP has been told. */
	EQUAL(rdmanode_shutdown(connection, BRIEFLY), is_iwarp() ? 0 : -ETIMEDOUT);
	rdmanode_close(connection);
	set_cable(NULL);
}

struct rdmanode_remote offer(struct rdmanode *connection, struct rdmanode_region **region,
			     void *memory, size_t len, unsigned int access)
{
	char mine[RDMANODE_REMOTE_SIZE], theirs[RDMANODE_REMOTE_SIZE];
	struct rdmanode_remote remote;

	OK(rdmanode_register(region, rdmanode_pd(connection), memory, len, access));
	rdmanode_remote_encode(mine, rdmanode_remote(*region));
	exchange(mine, theirs, sizeof(mine));
	OK(rdmanode_remote_decode(&remote, theirs, sizeof(theirs)));
	return remote;
}

void write_and_read(struct rdmanode *connection, size_t len)
{
	char *memory = calloc(2, len);
	struct rdmanode_region *region;
	struct rdmanode_remote remote;

	remote = offer(connection, &region, memory, 2 * len,
		       RDMANODE_REMOTE_WRITE | RDMANODE_REMOTE_READ);
	if (at_a) {
		fill(memory, len, 9);
		OK(rdmanode_rdma_write(connection, remote, region, memory, len, 0, PATIENCE));
		OK(rdmanode_rdma_read(connection, remote, region, memory + len, len, PATIENCE));
	}
	meet();
	CHECK(is_filled(memory + (at_a ? len : 0), len, 9));
	rdmanode_close(region);
	free(memory);
}

TEST(connection_write_lands_within_its_range, DEVICE)
{
	static char memory[256 * 1024];
	struct rdmanode *connection = connection_pair();
	struct rdmanode_region *region;
	struct rdmanode_remote all, part;
	size_t len = sizeof(memory) - 2;

	all = offer(connection, &region, memory, sizeof(memory), RDMANODE_REMOTE_WRITE);
	if (!at_a) {
		EQUAL(await_end(connection), -ENOTCONN);
		CHECK(!memory[0] && is_filled(memory + 1, len, 3) && !memory[len + 1]);
		return;
	}
	fill(memory, sizeof(memory), 3);
	EQUAL(rdmanode_remote_range(&part, all, 3, len), -ERANGE);
	EQUAL(rdmanode_remote_range(&part, all, -1, 2), -ERANGE);
	OK(rdmanode_remote_range(&part, all, 1, len));
	EQUAL(rdmanode_rdma_write(connection, part, region, memory, len + 1, 0, PATIENCE), -ERANGE);
	EQUAL(rdmanode_rdma_write(connection, part, region, memory + 3, len, 0, PATIENCE), -ERANGE);
	OK(rdmanode_rdma_write(connection, part, region, memory, len, RDMANODE_FLUSH, PATIENCE));
	OK(rdmanode_shutdown(connection, PATIENCE));
	EQUAL(rdmanode_rdma_write(connection, part, region, memory, 1, 0, PATIENCE), -ENOTCONN);
}

TEST(connection_write_needs_a_live_key_that_allows_it, DEVICE)
{
	for (int deregistered = 0; deregistered < 2; deregistered++) {
		struct rdmanode *connection = connection_pair();
		struct rdmanode_region *region;
		struct rdmanode_remote remote;

		fill(data, sizeof(data), at_a);
		remote = offer(connection, &region, data, sizeof(data),
			       deregistered ? RDMANODE_REMOTE_WRITE : 0);
		if (!at_a && deregistered)
			rdmanode_close(region);
		meet();
		if (at_a)
			EQUAL(rdmanode_rdma_write(connection, remote, region, data, 64,
						  RDMANODE_FLUSH, PATIENCE),
			      is_iwarp() ? -ENOTCONN : -EACCES);
		meet();
		CHECK(is_filled(data, sizeof(data), at_a));
	}
}

TEST(connection_write_after_the_end_was_reported_touches_nothing, DEVICE)
{
	struct rdmanode *connection = connection_pair();
	struct rdmanode_region *region;
	struct rdmanode_remote remote;

	fill(data, sizeof(data), at_a);
	remote = offer(connection, &region, data, sizeof(data), RDMANODE_REMOTE_WRITE);
	if (!at_a)
		OK(rdmanode_shutdown(connection, PATIENCE));
	meet();
	/* Side a has not read its own end, so its QP is still live. */
	if (at_a)
		EQUAL(rdmanode_rdma_write(connection, remote, region, data, 64, RDMANODE_FLUSH,
					  PATIENCE),
		      -ENOTCONN);
	meet();
	CHECK(is_filled(data, sizeof(data), at_a));
}

TEST(connection_write_that_times_out_stops_the_qp, GUESTS)
{
	struct rdmanode *connection = connection_pair();
	struct rdmanode_region *region;
	struct rdmanode_remote remote;

	remote = offer(connection, &region, data, sizeof(data), RDMANODE_REMOTE_WRITE);
	if (!at_a)
		return;
	set_cable("loss 100%");
	EQUAL(rdmanode_rdma_write(connection, remote, region, data, 64, RDMANODE_FLUSH, BRIEFLY),
	      -ETIMEDOUT);
	EQUAL(query_qp(connection).qp_state, IBV_QPS_ERR);
	set_cable(NULL);
}

TEST(connection_registering_past_memlock_names_the_limit, DEVICE | ROOT)
{
	static char memory[1 << 20];
	struct rdmanode *connection = connection_pair();
	struct rdmanode_region *region;

	OK(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ 65536, 65536 }));
	become_user(60000);
	EQUAL(rdmanode_register(&region, rdmanode_pd(connection), memory, sizeof(memory), 0),
	      -EMLINK);
	CONTAINS(rdmanode_explain(NULL, -EMLINK, &result), "RLIMIT_MEMLOCK allows (65536");
}

TEST(connection_remote_decoding_refuses_what_is_not_one, NOTHING)
{
	struct rdmanode_remote remote = { 0x0102030405060708, 0x10, 0xa0b0c0d0 }, back;
	char bytes[RDMANODE_REMOTE_SIZE] = {};

	EQUAL(rdmanode_remote_decode(&back, bytes, sizeof(bytes)), -EBADMSG);
	rdmanode_remote_encode(bytes, remote);
	OK(memcmp(bytes, "RNR\1\xd0\xc0\xb0\xa0\10\7\6\5\4\3\2\1\20\0\0\0\0\0\0", sizeof(bytes)));
	EQUAL(rdmanode_remote_decode(&back, bytes, sizeof(bytes) - 1), -EBADMSG);
	remote.len = UINT64_MAX;
	rdmanode_remote_encode(bytes, remote);
	EQUAL(rdmanode_remote_decode(&back, bytes, sizeof(bytes)), -EBADMSG);
}

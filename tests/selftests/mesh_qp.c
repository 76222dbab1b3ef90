// SPDX-License-Identifier: MIT
/* QP connections between ranks, and work on many of them at once. */
#include <poll.h>
#include <sys/wait.h>

#include "connection.h"
#include "mesh.h"

#define SIZE 4
#define LEN 100

/* A row of each for every rank. */
static struct {
	char out[SIZE][LEN];
	char in[SIZE][LEN];
} memory;

struct job {
	struct rdmanode *mesh;
	struct rdmanode *connections[SIZE];
	struct rdmanode_region *region;
	struct rdmanode_remote all[SIZE];
	struct rdmanode_buffer out[SIZE], in[SIZE];
};

static void set_up(struct job *job, uint32_t rank, uint32_t rail)
{
	OK(join(&job->mesh, JOB(.rank = rank, .size = SIZE), PATIENCE));
	OK(rdmanode_register(&job->region, rdmanode_rail_pd(job->mesh, rail), &memory,
			     sizeof(memory), RDMANODE_REMOTE_WRITE | RDMANODE_REMOTE_READ));
	for (uint32_t other = 0; other < SIZE; other++) {
		fill(memory.out[other], LEN, rank * SIZE + other);
		job->out[other] = (struct rdmanode_buffer){ job->region, memory.out[other], LEN };
		job->in[other] = (struct rdmanode_buffer){ job->region, memory.in[other], LEN };
	}
	OK(rdmanode_share(job->mesh, job->region, job->all, PATIENCE));
	OK(rdmanode_mesh_connect(job->connections, job->mesh, NULL, SIZE, WITH(.rail = rail),
				 PATIENCE));
}

/* Each row must hold what its rank had for this one. */
static void check_rows(struct job *job, uint32_t rank)
{
	OK(rdmanode_barrier(job->mesh, PATIENCE));
	for (uint32_t other = 0; other < SIZE; other++)
		CHECK(is_filled(memory.in[other], LEN, other * SIZE + rank));
	memset(memory.in, 0, sizeof(memory.in));
	OK(rdmanode_barrier(job->mesh, PATIENCE));
}

static void write_and_read_all(struct job *job, uint32_t rank)
{
	struct rdmanode_remote theirs[SIZE];

	for (uint32_t other = 0; other < SIZE; other++)
		OK(rdmanode_remote_range(&theirs[other], job->all[other], (SIZE + rank) * LEN,
					 LEN));
	OK(rdmanode_scatter_write(job->connections, SIZE, theirs, job->out,
				  is_iwarp() ? 0 : RDMANODE_FLUSH, PATIENCE));
	/* siw answers a flush that meets a WRITE of its own with that WRITE's bytes. */
	if (is_iwarp())
		OK(rdmanode_barrier(job->mesh, PATIENCE));
	for (uint32_t other = 0; is_iwarp() && other < SIZE; other++)
		OK(rdmanode_run(job->connections[other],
				WORK(FLUSH_WRITES, .remote = theirs[other]), NULL, PATIENCE));
	check_rows(job, rank);
	for (uint32_t other = 0; other < SIZE; other++)
		OK(rdmanode_remote_range(&theirs[other], job->all[other], rank * LEN, LEN));
	OK(rdmanode_gather_read(job->connections, SIZE, theirs, job->in, PATIENCE));
	check_rows(job, rank);
}

/* Receives come first, as iWARP needs. */
static void post_receives(struct job *job, uint32_t from, uint32_t count)
{
	for (uint32_t other = from; other < from + count; other++)
		EQUAL(rdmanode_post(job->connections[other],
				    WORK(RECV, .buffers = &job->in[other], .count = 1), 1),
		      1);
	OK(rdmanode_barrier(job->mesh, PATIENCE));
}

static void await_receive(struct job *job, uint32_t from)
{
	struct rdmanode_completion done;

	EQUAL(rdmanode_complete(job->connections[from], &done, 1, PATIENCE), 1);
	CHECK(!done.error && done.len == LEN);
}

static void use_every_helper(uint32_t rank, uint32_t size)
{
	struct job job;

	set_up(&job, rank, 0);
	write_and_read_all(&job, rank);

	post_receives(&job, 0, SIZE);
	OK(rdmanode_scatter_send(job.connections, SIZE, job.out, PATIENCE));
	for (uint32_t other = 0; other < SIZE; other++)
		await_receive(&job, other);
	check_rows(&job, rank);

	post_receives(&job, 1, 1);
	if (rank == 1)
		OK(rdmanode_multicast_send(job.connections, SIZE, &job.out[2], PATIENCE));
	await_receive(&job, 1);
	CHECK(is_filled(memory.in[1], LEN, SIZE + 2));
	OK(rdmanode_barrier(job.mesh, PATIENCE) ?: rdmanode_leave(job.mesh));
}

TEST(mesh_connects_qps_to_all_and_scatters_and_gathers, DEVICE)
{
	run_ranks(SIZE, use_every_helper);
}

static void gather_at_rank_0(uint32_t rank, uint32_t size)
{
	size_t lens[SIZE];
	struct job job;

	set_up(&job, rank, 0);
	job.out[0].len = rank;
	if (rank)
		OK(rdmanode_scatter_send(job.connections, 1, job.out, PATIENCE));
	else
		OK(rdmanode_gather_recv(job.connections + 1, SIZE - 1, job.in + 1, lens + 1,
					PATIENCE));
	for (uint32_t other = 1; !rank && other < SIZE; other++)
		CHECK(lens[other] == other && is_filled(memory.in[other], other, other * SIZE));
	OK(rdmanode_barrier(job.mesh, PATIENCE) ?: rdmanode_leave(job.mesh));
}

TEST(mesh_gathers_receives_with_their_lengths, DEVICE)
{
	if (is_iwarp())
		skip("on iWARP a send may not come before its receive");
	run_ranks(SIZE, gather_at_rank_0);
}

/* Everyone names the next rank first, which would deadlock if each connect waited for its answer. */
static void connect_in_a_ring(uint32_t rank, uint32_t size)
{
	uint32_t next = (rank + 1) % size, previous = (rank + size - 1) % size;
	uint32_t ranks[] = { next, previous, rank, next, previous, rank };
	struct rdmanode *mesh, *connections[ARRAY_SIZE(ranks)];
	uint32_t mine[ARRAY_SIZE(ranks)], all[8][ARRAY_SIZE(ranks)];

	OK(join(&mesh, JOB(.rank = rank, .size = size), PATIENCE));
	OK(rdmanode_mesh_connect(connections, mesh, ranks, ARRAY_SIZE(ranks),
				 WITH(.verbs = { .send_depth = 200, .recv_depth = 300 },
				      .tuning = { RDMANODE_TUNE_RNR_TIMER, .rnr_timer = 20 }),
				 PATIENCE));
	for (size_t i = 0; i < ARRAY_SIZE(ranks); i++)
		mine[i] = rdmanode_qp(connections[i])->qp_num;
	OK(rdmanode_allgather(mesh, mine, sizeof(mine), all, PATIENCE));
	for (size_t i = 0; i < ARRAY_SIZE(ranks); i++) {
		struct ibv_qp_attr attr = query_qp(connections[i]);

		CHECK(attr.cap.max_send_wr >= 200 && attr.cap.max_recv_wr >= 300);
		if (is_iwarp())
			continue;
		EQUAL(attr.min_rnr_timer, 20);
		if (ranks[i] != rank)
			EQUAL(attr.dest_qp_num, all[ranks[i]][i % 3 ? i - 1 : i + 1]);
	}
	OK(rdmanode_barrier(mesh, PATIENCE) ?: rdmanode_leave(mesh));
}

TEST(mesh_connects_a_ring_with_repeats_in_order_and_as_tuned, DEVICE)
{
	join_options.flags = RDMANODE_LAZY;
	run_ranks(5, connect_in_a_ring);
}

TEST(mesh_connect_names_the_ranks_that_do_not_answer, DEVICE)
{
	struct rdmanode **meshes = join_ranks(5, RDMANODE_NO_RANK), *connections[4];
	uint32_t ranks[] = { 1, 4, 3, 4 };

	if (!at_a)
		return;
	expect_blame(rdmanode_mesh_connect(connections, meshes[2], ranks, 1, WITH(), BRIEFLY),
		     -ETIMEDOUT, 1);
	EQUAL(rdmanode_mesh_connect(connections, meshes[2], ranks, 4, WITH(), BRIEFLY), -ETIMEDOUT);
	CONTAINS(result.text, "missing ranks: 1 3 4");
	EQUAL(result.missing.count, 3);
	CHECK(!connections[0] && !connections[2]);
	EQUAL(rdmanode_mesh_connect(connections, meshes[2], &(uint32_t){ 5 }, 1, WITH(), 0),
	      -ERANGE);
	EQUAL(rdmanode_mesh_connect(connections, meshes[2], ranks, 1, WITH(.rail = 3), 0), -ENXIO);
	CONTAINS(result.text, "no rail 3");
}

static struct rdmanode *start_connect(struct rdmanode *mesh, const char *data)
{
	struct rdmanode *connection;

	OK(rdmanode_mesh_connect(&connection, mesh, &(uint32_t){ at_a }, 1,
				 WITH(.flags = RDMANODE_NONBLOCK, .data = data,
				      .data_len = strlen(data) + 1),
				 PATIENCE));
	return connection;
}

/* The asker is first, and then the one that answers. */
TEST(mesh_connect_does_not_block_if_asked_and_waits_for_either_end, DEVICE)
{
	struct rdmanode *mesh = mesh_by_endpoints(), *connection;

	for (int first = 0; first < 2; first++) {
		struct rdmanode_event event;

		if (first == at_a)
			meet();
		connection = start_connect(mesh, at_a ? "from a" : "from side b");
		CHECK(rdmanode_qp(connection));
		if (first != at_a)
			meet();
		event = next_event(connection);
		EQUAL(event.type, RDMANODE_ACCEPTED);
		OK(strcmp(event.data, at_a ? "from side b" : "from a"));
		EQUAL(next_event(connection).type, RDMANODE_ESTABLISHED);
		write_and_read(connection, 5000);
	}
}

/* A packet for a QP that is not ready would cost an ACK timeout. On iWARP only the asker can be last. */
TEST(mesh_connection_is_not_established_before_its_peer_is_ready, DEVICE)
{
	struct rdmanode *mesh = mesh_by_endpoints();

	for (int last = is_iwarp(); last < 2; last++) {
		struct rdmanode *connection = start_connect(mesh, "");

		if (last == at_a)
			meet();
		EQUAL(next_event(connection).type, RDMANODE_ACCEPTED);
		if (last != at_a) {
			EQUAL(wait_for(rdmanode_fd(connection), POLLIN, BRIEFLY), 0);
			meet();
		}
		EQUAL(next_event(connection).type, RDMANODE_ESTABLISHED);
	}
}

TEST(mesh_connect_that_is_refused_here_may_be_repeated, DEVICE)
{
	struct rdmanode *mesh = mesh_by_endpoints(), *connection;
	uint32_t other = at_a;

	if (at_a) {
		EQUAL(rdmanode_mesh_connect(&connection, mesh, &other, 1,
					    WITH(.data = &memory,
						 .data_len = RDMANODE_MAX_DIRECT_DATA + 1),
					    PATIENCE),
		      -EMSGSIZE);
		CONTAINS(result.text, "255 bytes");
		EQUAL(rdmanode_mesh_connect(&connection, mesh, &other, 1,
					    WITH(.verbs.max_buffers = 1000), PATIENCE),
		      -EFBIG);
	}
	OK(rdmanode_mesh_connect(&connection, mesh, &other, 1, WITH(), PATIENCE));
	write_and_read(connection, 5000);
}

/* Rank 2 names rank 0 only once it has rank 1, which names it only once it has rank 0. */
static void connect_in_a_chain(uint32_t rank, uint32_t size)
{
	static const uint32_t ranks[][2] = { { 2, 1 }, { 0, 2 }, { 1, 0 } };
	struct rdmanode *mesh, *connections[2];
	size_t at_once = rank ? 1 : 2;

	OK(join(&mesh, JOB(.rank = rank, .size = size), PATIENCE));
	for (size_t i = 0; i < 2; i += at_once)
		OK(rdmanode_mesh_connect(connections + i, mesh, ranks[rank] + i, at_once, WITH(),
					 PATIENCE));
	OK(rdmanode_barrier(mesh, PATIENCE) ?: rdmanode_leave(mesh));
}

TEST(mesh_connect_holds_no_rank_up_for_another, DEVICE)
{
	run_ranks(3, connect_in_a_chain);
}

/* Rank 1 offers its QP and closes it, and rank 2 never comes. */
TEST(mesh_connect_fails_at_once_though_another_rank_is_awaited, DEVICE)
{
	struct rdmanode **meshes = join_ranks(3, RDMANODE_NO_RANK), *connections[2];

	if (at_a) {
		expect_blame(rdmanode_mesh_connect(connections, meshes[0], (uint32_t[]){ 2, 1 }, 2,
						   WITH(), PATIENCE),
			     -ECONNRESET, 1);
	} else {
		connections[0] = start_connect(meshes[1], "");
		CHECK(wait_for(rdmanode_fd(connections[0]), POLLIN, PATIENCE));
		rdmanode_close(connections[0]);
	}
	meet();
}

/* The peer's offer is still unread when the mesh reports its end. */
TEST(mesh_starts_no_qp_after_it_has_reported_a_failure, DEVICE)
{
	struct rdmanode **meshes = join_ranks(3, RDMANODE_NO_RANK), *mesh = meshes[FIRST_RANK];
	struct rdmanode *connection = start_connect(mesh, "");

	if (!at_a)
		CHECK(wait_for(rdmanode_fd(connection), POLLIN, PATIENCE));
	meet();
	rdmanode_close(meshes[2]);
	EQUAL(rdmanode_barrier(mesh, PATIENCE), -ECONNRESET);
	if (at_a)
		return;
	EQUAL(next_event(connection).type, RDMANODE_ACCEPTED);
	EQUAL(query_qp(connection).qp_state, is_iwarp() ? IBV_QPS_ERR : IBV_QPS_RESET);
}

/* Rank 0's connection is to rank 1, which lives, and nothing but the mesh is ever read. */
TEST(mesh_stops_its_qps_before_it_reports_a_failure, DEVICE)
{
	struct rdmanode **meshes = join_ranks(3, RDMANODE_NO_RANK), *mesh = meshes[FIRST_RANK];
	struct rdmanode *connection;
	enum ibv_qp_state cached;

	OK(rdmanode_mesh_connect(&connection, mesh, &(uint32_t){ at_a }, 1, WITH(), PATIENCE));
	/* A query refreshes the state that the library goes by, which no program need do. */
	cached = rdmanode_qp(connection)->state;
	EQUAL(query_qp(connection).qp_state, IBV_QPS_RTS);
	rdmanode_qp(connection)->state = cached;
	meet();
	rdmanode_close(meshes[2]);
	EQUAL(rdmanode_barrier(mesh, PATIENCE), -ECONNRESET);
	/* As the library left it: a query would also show what the kernel has done since. */
	EQUAL(rdmanode_qp(connection)->state, IBV_QPS_ERR);
	EQUAL(query_qp(connection).qp_state, IBV_QPS_ERR);
	if (!is_iwarp())
		expect_blame(await_end(connection), -ECONNRESET, 2);
}

TEST(mesh_stops_all_its_qps_when_one_connection_reports_its_failure, DEVICE)
{
	struct rdmanode **meshes = join_ranks(3, RDMANODE_NO_RANK), *connections[2];

	if (is_iwarp())
		skip("on iWARP a connection may end with its peer's QP, before the mesh does");
	OK(rdmanode_mesh_connect(connections, meshes[FIRST_RANK], (uint32_t[]){ at_a, at_a }, 2,
				 WITH(), PATIENCE));
	meet();
	rdmanode_close(meshes[2]);
	expect_blame(await_end(connections[0]), -ECONNRESET, 2);
	EQUAL(query_qp(connections[1]).qp_state, IBV_QPS_ERR);
}

TEST(mesh_connect_names_a_lower_rank_that_has_left, DEVICE)
{
	struct rdmanode *mesh = mesh_by_endpoints(), *connection;

	if (at_a)
		OK(rdmanode_leave(mesh));
	for (int i = 0; !at_a && i < 2; i++)
		expect_blame(rdmanode_mesh_connect(&connection, mesh, &(uint32_t){ 0 }, 1, WITH(),
						   PATIENCE),
			     -ESHUTDOWN, 0);
}

TEST(mesh_connect_names_a_lower_rank_that_left_a_lazy_mesh_unseen, DEVICE)
{
	struct rdmanode **meshes, *connection;

	join_options.flags = RDMANODE_LAZY;
	meshes = join_ranks(4, RDMANODE_NO_RANK);
	if (at_a)
		OK(rdmanode_leave(meshes[2]));
	meet();
	if (!at_a)
		expect_blame(rdmanode_mesh_connect(&connection, meshes[3], &(uint32_t){ 2 }, 1,
						   WITH(), PATIENCE),
			     -ESHUTDOWN, 2);
}

static void lose_the_second_rail(uint32_t rank, uint32_t size)
{
	struct rdmanode *mesh, *connection;

	OK(join(&mesh, JOB(.rank = rank, .size = size), PATIENCE));
	OK(rdmanode_mesh_connect(&connection, mesh, &(uint32_t){ !rank }, 1, WITH(.rail = 1),
				 PATIENCE));
	OK(rdmanode_barrier(mesh, PATIENCE));
	OK(shell("tc qdisc add dev eth1 root netem loss 100%%"));
	CHECK(await_end(connection) && result.status.rank == !rank);
	greet_all(mesh, rank, size);
	OK(rdmanode_barrier(mesh, PATIENCE) ?: rdmanode_leave(mesh));
	OK(shell("tc qdisc delete dev eth1 root"));
}

static void use_both_rails(uint32_t rank, uint32_t size)
{
	struct rdmanode_addr rails[RDMANODE_MAX_RAILS];
	uint32_t second = !join_options.address;
	struct job job;

	set_up(&job, rank, second);
	for (uint32_t other = 0; other < SIZE; other++) {
		EQUAL(rdmanode_rails(job.mesh, other, rails), 2);
		CHECK(is_host(&rails[!second], other % 2 == FIRST_RANK ? self : peer));
		CHECK(is_host(&rails[second], text("198.51.100.%u", 1 + other % 2)));
		CONTAINS(ibv_get_device_name(rdmanode_context(job.connections[other])->device),
			 "rdma1");
	}
	write_and_read_all(&job, rank);
	OK(rdmanode_leave(job.mesh));
}

TEST(mesh_ranks_advertise_two_nics_and_connections_pick_and_lose_their_rail, GUESTS)
{
	static const char *const choices[] = { NULL, "rdma1,rdma0", "eth1, eth0",
					       "198.51.100.0/24,192.0.2.0/24" };
	pid_t child;
	int status;

	if (shell("modprobe -q vxlan"))
		skip("this kernel has no VXLAN, to make a second NIC of");
	/* The addresses of an interface that lay on eth0 would become rdma0's too. */
	OK(shell("ip link add eth1 up type vxlan id 1 remote %s dstport 4789", peer));
	OK(shell("ip address add 198.51.100.%d/24 dev eth1", at_a ? 1 : 2));
	OK(shell("rdma link add rdma1 type $DRIVER netdev eth1"));
	reload_both("peer_timeout_ms=3000");
	child = spawn();
	if (!child)
		run_ranks(2, lose_the_second_rail);
	for (size_t i = 0; !child && i < ARRAY_SIZE(choices); i++) {
		join_options.address = choices[i];
		host_a = i ? "198.51.100.1" : host_a;
		run_ranks(SIZE, use_both_rails);
	}
	if (!child)
		exit(0);
	waitpid(child, &status, 0);
	OK(shell("rdma link delete rdma1 && ip link delete eth1"));
	OK(status);
}

// SPDX-License-Identifier: MIT
/* Our meshes. */
#include "ranks.h"

static struct rdmanode *mesh;

static void join(unsigned int flags)
{
	struct rdmanode_job job = { "bench", host_a, rank, RANKS, 0, "secret", 6 };

	OK(rdmanode_join(&mesh, &job, WITH(.flags = flags), PATIENCE));
}

static void join_and_greet(void)
{
	struct rdmanode_message messages[RANKS - 1];
	uint32_t notes[RANKS - 1][2], note[2], heard = 0;

	join(0);
	for (uint32_t i = 0; i < RANKS - 1; i++) {
		notes[i][0] = rank;
		notes[i][1] = (rank + i + 1) % RANKS;
		messages[i] = (struct rdmanode_message){ .data = notes[i],
							 .len = sizeof(note),
							 .rank = notes[i][1] };
	}
	EQUAL(rdmanode_send_batch(mesh, messages, RANKS - 1, PATIENCE), RANKS - 1);
	for (uint32_t i = 1; i < RANKS; i++) {
		uint32_t from = RDMANODE_ANY_RANK;

		EQUAL(rdmanode_recv_from(mesh, &from, note, sizeof(note), PATIENCE), sizeof(note));
		CHECK(note[0] == from && note[1] == rank);
		heard |= 1U << from;
	}
	EQUAL(heard, ~(1U << rank));
}

/* An open that is refused dials the trunk just as well. */
static void warm_trunks(void)
{
	struct rdmanode *server, *channel;

	OK(rdmanode_serve(&server, text("warm-%d", at_a), WITH()));
	meet();
	EQUAL(rdmanode_open(&channel, peer, "nobody", WITH(), PATIENCE), -ENOENT);
	EQUAL(rdmanode_open(&channel, self, "nobody", WITH(), PATIENCE), -ENOENT);
	meet();
	rdmanode_close(server);
}

double mesh_up(const struct work *work)
{
	warm_trunks();
	return time_ranks(&(struct steps){ .timed = join_and_greet }, 1);
}

double mesh_up_cold(const struct work *work)
{
	if (!getenv("MODULE"))
		stop(EXIT_SKIP, "a cold mesh reloads the module, which is done only in the guests");
	OK(shell("rmmod rdmanode && insmod \"$MODULE\""));
	return time_ranks(&(struct steps){ .timed = join_and_greet }, 1);
}

static void join_and_connect(void)
{
	struct rdmanode *connections[RANKS - 1];
	uint32_t others[RANKS - 1];

	join(RDMANODE_LAZY);
	share_verbs(rdmanode_pd(mesh));
	for (uint32_t i = 0; i < RANKS - 1; i++)
		others[i] = (rank + i + 1) % RANKS;
	OK(rdmanode_mesh_connect(connections, mesh, others, RANKS - 1,
				 WITH(.verbs = { .send_cq = cq,
						 .send_depth = QP_DEPTH,
						 .recv_depth = QP_DEPTH,
						 .max_buffers = 1 }),
				 PATIENCE));
	for (uint32_t i = 0; i < RANKS - 1; i++)
		qps[others[i]] = rdmanode_qp(connections[i]);
}

static void check_qps(void)
{
	post_receives();
	OK(rdmanode_barrier(mesh, PATIENCE));
	greet_by_qps();
}

double mesh_qps(const struct work *work)
{
	warm_trunks();
	return time_ranks(&(struct steps){ .timed = join_and_connect, .check = check_qps }, 1);
}

static void join_lazily(void)
{
	join(RDMANODE_LAZY);
}

static void run_barriers(void)
{
	for (int i = 0; i < BARRIERS; i++)
		OK(rdmanode_barrier(mesh, PATIENCE));
}

double mesh_barrier(const struct work *work)
{
	return time_ranks(&(struct steps){ join_lazily, run_barriers, NULL }, BARRIERS);
}

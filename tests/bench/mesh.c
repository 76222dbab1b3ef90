// SPDX-License-Identifier: MIT
/* Our meshes. */
#include <fcntl.h>

#include "ranks.h"

static const struct work *job;
static struct rdmanode *mesh;
static unsigned int nonblock; /* on the loop */
static uint32_t heard;

static void prepare(void)
{
	nonblock = start_waiter(job, NULL) ? RDMANODE_NONBLOCK : 0;
}

static void check_note(const uint32_t *note, size_t len, uint32_t from)
{
	CHECK(len == 2 * sizeof(*note) && note[0] == from && note[1] == rank);
	heard |= 1U << from;
}

static int take_note(struct rdmanode *object, const struct rdmanode_event *event)
{
	check_note(event->data, event->len, event->rank);
	return 0;
}

static void join(unsigned int flags)
{
	struct rdmanode_job named = { "bench", host_a, rank, RANKS, 0, "secret", 6 };

	OK(rdmanode_join(&mesh, &named, WITH(.flags = flags | nonblock), PATIENCE));
	watch_object(mesh, take_note);
	await_events(1);
}

static void barrier(void)
{
	int err = rdmanode_barrier(mesh, nonblock ? 0 : PATIENCE);

	if (err == -EAGAIN)
		await_events(1);
	else
		OK(err);
}

static void receive_note(void)
{
	uint32_t from = RDMANODE_ANY_RANK, note[2];
	ssize_t len = rdmanode_recv_from(mesh, &from, note, sizeof(note), PATIENCE);

	check_note(note, len, from);
}

static void read_notes(void)
{
	uint64_t buffer[RDMANODE_EVENT_SIZE / sizeof(uint64_t)];
	ssize_t got = read(rdmanode_fd(mesh), buffer, sizeof(buffer));
	const void *records = buffer;
	struct rdmanode_event event;
	size_t len = got;

	CHECK(got > 0);
	while (rdmanode_unpack(mesh, &event, &records, &len) > 0)
		take_note(mesh, &event);
}

static void join_and_greet(void)
{
	struct rdmanode_message messages[RANKS - 1];
	uint32_t notes[RANKS - 1][2];

	join(0);
	for (uint32_t i = 0; i < RANKS - 1; i++) {
		notes[i][0] = rank;
		notes[i][1] = (rank + i + 1) % RANKS;
		messages[i] = (struct rdmanode_message){ .data = notes[i],
							 .len = sizeof(notes[i]),
							 .rank = notes[i][1] };
	}
	EQUAL(rdmanode_send_batch(mesh, messages, RANKS - 1, PATIENCE), RANKS - 1);
	if (job->interface == BLOCKING_READ)
		OK(fcntl(rdmanode_fd(mesh), F_SETFL, 0));
	while (heard != ~(1U << rank)) {
		if (nonblock)
			run_waiter();
		else if (job->interface == BLOCKING_READ)
			read_notes();
		else
			receive_note();
	}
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
	job = work;
	warm_trunks();
	return time_ranks(&(struct steps){ prepare, join_and_greet, NULL }, 1);
}

double mesh_up_cold(const struct work *work)
{
	if (!getenv("MODULE"))
		stop(EXIT_SKIP, "a cold mesh reloads the module, which is done only in the guests");
	job = work;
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
				 WITH(.flags = nonblock ? nonblock | RDMANODE_MORE : 0,
				      .tuning.set = RDMANODE_TUNE_READ_DEPTHS,
				      .verbs = { .send_cq = cq,
						 .send_depth = QP_DEPTH,
						 .recv_depth = QP_DEPTH,
						 .max_buffers = 1 }),
				 PATIENCE));
	for (uint32_t i = 0; i < RANKS - 1; i++)
		watch_object(connections[i], NULL);
	await_events(RANKS - 1);
	for (uint32_t i = 0; i < RANKS - 1; i++)
		qps[others[i]] = rdmanode_qp(connections[i]);
}

static void check_qps(void)
{
	post_receives();
	barrier();
	greet_by_qps();
}

double mesh_qps(const struct work *work)
{
	job = work;
	warm_trunks();
	return time_ranks(&(struct steps){ prepare, join_and_connect, check_qps }, 1);
}

static void join_lazily(void)
{
	prepare();
	join(RDMANODE_LAZY);
}

static void run_barriers(void)
{
	for (int i = 0; i < BARRIERS; i++)
		barrier();
}

double mesh_barrier(const struct work *work)
{
	job = work;
	return time_ranks(&(struct steps){ join_lazily, run_barriers, NULL }, BARRIERS);
}

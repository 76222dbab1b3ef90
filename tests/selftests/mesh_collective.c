// SPDX-License-Identifier: MIT
/* Allgather, broadcast and sub-meshes, and the promise that nobody passes early. */
#include "mesh.h"

#define SIZE 36

/* With @from as RDMANODE_NO_RANK, an allgather. Each rank's bytes are the pattern of its number. */
static void collect(struct rdmanode **meshes, uint32_t size, uint32_t from, size_t len)
{
	size_t whole = from == RDMANODE_NO_RANK ? size * len : len;
	char *results = calloc(size, whole + 1), *mine = malloc(len + 1);
	bool *done = calloc(size, sizeof(*done));

	for (int wait = 0; wait <= PATIENCE; wait += PATIENCE) {
		for (uint32_t rank = FIRST_RANK; rank < size; rank += 2) {
			char *all = results + rank * whole;
			int err;

			if (done[rank])
				continue;
			if (!wait)
				fill(rank == from ? all : mine, len, rank);
			err = from == RDMANODE_NO_RANK ?
				      rdmanode_allgather(meshes[rank], mine, len, all, wait) :
				      rdmanode_broadcast(meshes[rank], from, all, len, wait);
			done[rank] = wait || err != -EAGAIN;
			if (done[rank])
				OK(err);
		}
	}
	for (uint32_t rank = FIRST_RANK; rank < size; rank += 2)
		for (size_t at = 0; at < whole; at += len)
			CHECK(is_filled(results + rank * whole + at, len,
					from == RDMANODE_NO_RANK ? at / len : from));
}

TEST(mesh_allgather_and_broadcast_reach_every_rank, NOTHING)
{
	struct rdmanode **meshes;

	join_options.flags = RDMANODE_LAZY;
	meshes = join_ranks(SIZE, RDMANODE_NO_RANK);
	for (size_t len = 0; len < 200; len = 13 * len + 1) {
		collect(meshes, SIZE, RDMANODE_NO_RANK, len);
		collect(meshes, SIZE, 0, len);
		collect(meshes, SIZE, SIZE - 1, len);
	}
}

TEST(mesh_collectives_take_their_limit_and_state_it, NOTHING)
{
	struct rdmanode **meshes = join_ranks(4, RDMANODE_NO_RANK), *mesh = meshes[FIRST_RANK];
	char *buffer = malloc(RDMANODE_MAX_COLLECTIVE + 4);

	EQUAL(rdmanode_allgather(mesh, buffer, RDMANODE_MAX_COLLECTIVE / 4 + 1, buffer, 0),
	      -EMSGSIZE);
	EQUAL(rdmanode_broadcast(mesh, 1, buffer, RDMANODE_MAX_COLLECTIVE + 1, 0), -EMSGSIZE);
	CONTAINS(rdmanode_explain(mesh, -EMSGSIZE, &result), text("%u", RDMANODE_MAX_COLLECTIVE));
	EQUAL(rdmanode_broadcast(mesh, 4, buffer, 1, 0), -EINVAL);
	EQUAL(rdmanode_allgather(mesh, NULL, 1, buffer, 0), -EFAULT);
	/* More than a window in all, so credit must come back. */
	for (int i = 0; i < (at_full_size() ? 5 : 1); i++) {
		collect(meshes, 4, RDMANODE_NO_RANK, RDMANODE_MAX_COLLECTIVE / 4);
		collect(meshes, 4, 3, RDMANODE_MAX_COLLECTIVE);
	}
}

TEST(mesh_names_a_rank_that_enters_another_collective, NOTHING)
{
	struct rdmanode *mesh = mesh_by_endpoints();
	char all[16];

	if (at_a) {
		EQUAL(rdmanode_allgather(mesh, "four", 4, all, 0), -EAGAIN);
		EQUAL(rdmanode_barrier(mesh, 0), -EBUSY);
	}
	meet();
	EQUAL(rdmanode_allgather(mesh, "four", at_a ? 4 : 3, all, PATIENCE), -ERANGE);
	CONTAINS(rdmanode_explain(mesh, -ERANGE, &result), "disagree");
	EQUAL(result.status.rank, 1);
}

/* Rank 1 has its release ahead, by the time that a barrier on the same trunk is through. */
TEST(mesh_barrier_releases_no_rank_from_another_collective, NOTHING)
{
	struct rdmanode *mesh = mesh_by_endpoints(), *probe = mesh_by_endpoints();
	char all[2];

	if (at_a)
		EQUAL(rdmanode_barrier(mesh, 0), -EAGAIN);
	OK(rdmanode_barrier(probe, PATIENCE) ?: rdmanode_barrier(probe, PATIENCE));
	EQUAL(at_a ? rdmanode_barrier(mesh, PATIENCE) :
		     rdmanode_allgather(mesh, "x", 1, all, PATIENCE),
	      -ERANGE);
}

/* The last to enter is the first to finish, and its end takes other ways than the release. */
TEST(mesh_barrier_succeeds_though_a_rank_dies_right_after_it, NOTHING)
{
	for (uint32_t last = 1; last < 8; last += 2) {
		struct rdmanode **meshes = join_ranks(8, RDMANODE_NO_RANK), *dying = meshes[last];

		meshes[last] = NULL;
		for (uint32_t rank = 0; rank < 8; rank++)
			if (meshes[rank])
				EQUAL(rdmanode_barrier(meshes[rank], 0), -EAGAIN);
		meet();
		if (dying)
			OK(rdmanode_barrier(dying, PATIENCE));
		rdmanode_close(dying);
		for (uint32_t rank = 0; rank < 8; rank++) {
			if (!meshes[rank])
				continue;
			OK(rdmanode_barrier(meshes[rank], PATIENCE));
			expect_blame(await_end(meshes[rank]), -ECONNRESET, last);
		}
		meet();
		for (uint32_t rank = 0; rank < 8; rank++)
			rdmanode_close(meshes[rank]);
	}
}

TEST(mesh_join_succeeds_though_a_rank_dies_right_after_it, NOTHING)
{
	for (uint32_t last = 1; last < 8; last++) {
		struct rdmanode **meshes = start_ranks(8, last), *dying = NULL;

		meet();
		if (last % 2 == FIRST_RANK)
			OK(join(&dying, JOB(.rank = last, .size = 8), PATIENCE));
		rdmanode_close(dying);
		await_ranks(meshes, 8);
		for (uint32_t rank = 0; rank < 8; rank++)
			if (meshes[rank])
				expect_blame(await_end(meshes[rank]), -ECONNRESET, last);
		meet();
		for (uint32_t rank = 0; rank < 8; rank++)
			rdmanode_close(meshes[rank]);
		meet();
	}
}

static void keep_event(struct rdmanode *mesh, const struct rdmanode_event *event)
{
	rdmanode_set_user(mesh, event->type);
}

TEST(mesh_on_a_loop_has_its_barrier_as_an_event_until_it_ends, NOTHING)
{
	static const struct rdmanode_handlers handlers = { .other = keep_event,
							   .disconnected = keep_event };
	struct rdmanode *mesh = mesh_by_endpoints();
	struct rdmanode_loop *loop;

	OK(rdmanode_loop(&loop, 0) ?: rdmanode_watch(loop, mesh, &handlers, NULL));
	EQUAL(rdmanode_barrier(mesh, 0), -EAGAIN);
	EQUAL(rdmanode_loop_run(loop, PATIENCE), 1);
	EQUAL(rdmanode_user(mesh), RDMANODE_BARRIER);
	if (at_a)
		EQUAL(rdmanode_barrier(mesh, 0), -EAGAIN);
	meet();
	if (!at_a) {
		rdmanode_close(mesh);
		return;
	}
	EQUAL(rdmanode_loop_run(loop, PATIENCE), 1);
	EQUAL(rdmanode_user(mesh), RDMANODE_END);
	EQUAL(rdmanode_barrier(mesh, 0), -ECONNRESET);
}

TEST(mesh_shows_whom_its_collective_waits_for, NOTHING)
{
	struct rdmanode **meshes = join_ranks(3, RDMANODE_NO_RANK);
	struct rdmanode_info info;
	char line[512] = "";
	FILE *list;

	if (!at_a)
		return;
	OK(rdmanode_send_to(meshes[0], 1, "four", 4, PATIENCE));
	EQUAL(rdmanode_barrier(meshes[0], 0), -EAGAIN);
	OK(rdmanode_info(meshes[0], &info));
	CHECK(info.size == 3 && info.sent_bytes == 4 && info.state == RDMANODE_STATE_OPEN);
	CHECK(info.awaited == 2 && info.waits_for[0] == 1 && info.waits_for[1] == 2);
	list = start("./rdmanode list | grep waits_for");
	CHECK(fgets(line, sizeof(line), list));
	CONTAINS(line, "selftest");
	CONTAINS(line, "rank=0 size=3 awaited=2");
}

/* Both sides draw the same numbers. */
static void shuffle(uint32_t *order, uint32_t size, unsigned int *seed)
{
	for (uint32_t i = 0; i < size; i++) {
		uint32_t other = rand_r(seed) % (i + 1);

		order[i] = order[other];
		order[other] = i;
	}
}

/* Barriers on @probe take the same trunks, and so give a release that is too early time to come. */
static void hold_one_back(struct rdmanode **meshes, uint32_t size, struct rdmanode *probe,
			  unsigned int *seed)
{
	uint32_t order[SIZE] = {};

	shuffle(order, size, seed);
	for (int look = 0; look < 2; look++) {
		for (uint32_t i = 1; i < size; i++)
			if (meshes[order[i]])
				EQUAL(rdmanode_barrier(meshes[order[i]], 0), -EAGAIN);
		OK(rdmanode_barrier(probe, PATIENCE) ?: rdmanode_barrier(probe, PATIENCE));
	}
	if (meshes[order[0]])
		OK(rdmanode_barrier(meshes[order[0]], PATIENCE));
	for (uint32_t i = 1; i < size; i++)
		if (meshes[order[i]])
			OK(rdmanode_barrier(meshes[order[i]], PATIENCE));
}

static struct rdmanode **start_submesh(struct rdmanode **meshes, const uint32_t *ranks,
				       uint32_t count, unsigned int flags)
{
	struct rdmanode **part = calloc(count, sizeof(*part));

	for (uint32_t i = 0; i < count; i++) {
		if (!meshes[ranks[i]])
			continue;
		OK(rdmanode_submesh(&part[i], meshes[ranks[i]], ranks, count,
				    WITH(.flags = RDMANODE_NONBLOCK | flags), PATIENCE));
		CHECK(rdmanode_rank(part[i]) == i && rdmanode_size(part[i]) == count);
	}
	return part;
}

/* Sub-meshes of random ranks in random order give trees of many shapes. */
TEST(mesh_barrier_holds_everyone_for_the_last_rank_under_seeded_orders, NOTHING)
{
	struct rdmanode *probe = mesh_by_endpoints(), **meshes;
	uint32_t ranks[SIZE] = {};

	join_options.flags = RDMANODE_LAZY;
	meshes = join_ranks(SIZE, RDMANODE_NO_RANK);
	for (unsigned int first = 1; first <= (at_full_size() ? 24 : 6); first++) {
		unsigned int seed = first;
		uint32_t count = 1 + rand_r(&seed) % SIZE;
		struct rdmanode **part;

		shuffle(ranks, SIZE, &seed);
		part = start_submesh(meshes, ranks, count, RDMANODE_LAZY);
		await_ranks(part, count);
		snprintf(result.text, sizeof(result.text), "seed %u", first);
		for (int i = 0; i < 4; i++)
			hold_one_back(part, count, probe, &seed);
		hold_one_back(meshes, SIZE, probe, &seed);
		leave_all(part, count);
	}
}

TEST(mesh_submeshes_overlap_and_neither_lets_the_other_pass, NOTHING)
{
	struct rdmanode **meshes = join_ranks(5, RDMANODE_NO_RANK);
	struct rdmanode **one = start_submesh(meshes, (uint32_t[]){ 0, 1, 2 }, 3, 0);
	struct rdmanode **again = start_submesh(meshes, (uint32_t[]){ 0, 1, 2 }, 3, 0);
	struct rdmanode **other = start_submesh(meshes, (uint32_t[]){ 2, 1, 4 }, 3, 0);

	await_ranks(one, 3);
	await_ranks(again, 3);
	await_ranks(other, 3);
	/* Rank 2 is delayed in the first, while the waits of the others run out. */
	EQUAL(rdmanode_barrier(one[FIRST_RANK], BRIEFLY), -ETIMEDOUT);
	barrier_of(other, 3);
	barrier_of(again, 3);
	barrier_of(meshes, 5);
	EQUAL(rdmanode_barrier(one[FIRST_RANK], BRIEFLY), -ETIMEDOUT);
	meet();
	barrier_of(one, 3);
}

TEST(mesh_submesh_checks_its_list_and_names_who_does_not_come, TIME)
{
	struct rdmanode **meshes = join_ranks(4, RDMANODE_NO_RANK), *mesh = meshes[FIRST_RANK];
	uint32_t me = FIRST_RANK;
	struct rdmanode *part;

	EQUAL(rdmanode_submesh(&part, mesh, (uint32_t[]){ 2, 3 }, 2, WITH(), 0), -ENODATA);
	CONTAINS(result.text, "lacks this rank");
	EQUAL(rdmanode_submesh(&part, mesh, NULL, 0, WITH(), 0), -ENODATA);
	EQUAL(rdmanode_submesh(&part, mesh, (uint32_t[]){ me, me }, 2, WITH(), 0), -EEXIST);
	EQUAL(rdmanode_submesh(&part, mesh, (uint32_t[]){ me, 4 }, 2, WITH(), 0), -ERANGE);
	meet();
	expect_blame(rdmanode_submesh(&part, mesh, (uint32_t[]){ 0, 1, 2, 3 }, 4, WITH(), 8000),
		     -ETIMEDOUT, 2);
	EQUAL(result.status.phase, RDMANODE_PHASE_HANDSHAKE);
	CONTAINS(result.text, "missing ranks: 2 3");
	barrier_of(meshes, 4);
}

TEST(mesh_submesh_that_timed_out_can_be_tried_again, NOTHING)
{
	struct rdmanode *mesh = mesh_by_endpoints(), *part;
	uint32_t ranks[] = { 0, 1 };

	if (at_a)
		EQUAL(rdmanode_submesh(&part, mesh, ranks, 2, WITH(), BRIEFLY), -ETIMEDOUT);
	meet();
	OK(rdmanode_submesh(&part, mesh, ranks, 2, WITH(), PATIENCE));
}

TEST(mesh_survivors_carry_on_in_a_submesh_without_the_root, NOTHING)
{
	struct rdmanode **meshes = join_ranks(5, RDMANODE_NO_RANK), **part;

	meet();
	rdmanode_close(meshes[0]);
	meshes[0] = NULL;
	for (uint32_t rank = 2 - FIRST_RANK; rank < 5; rank += 2)
		expect_blame(await_end(meshes[rank]), -ECONNRESET, 0);
	part = start_submesh(meshes, (uint32_t[]){ 4, 1, 2, 3 }, 4, 0);
	for (uint32_t rank = 0; rank < 5; rank++)
		rdmanode_close(meshes[rank]);
	await_ranks(part, 4);
	collect(part, 4, RDMANODE_NO_RANK, 10);
	leave_all(part, 4);
}

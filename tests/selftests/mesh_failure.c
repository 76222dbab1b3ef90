// SPDX-License-Identifier: MIT
/* Meshes that fail: every rank must be told which one was at fault, and why. */
#include <sys/stat.h>

#include "mesh.h"

#define VICTIM 3

static void expect_blame(int got, int err, uint32_t rank)
{
	EQUAL(got, err);
	EQUAL(result.status.rank, rank);
	CONTAINS(result.text, text("rank %u", rank));
}

static void wait_for_an_absent_rank(uint32_t rank, uint32_t size)
{
	struct rdmanode *mesh;

	if (rank == VICTIM)
		return;
	/* One rank is less patient than the root, and must still be told. */
	expect_blame(join(&mesh, JOB(.rank = rank, .size = size), rank == 1 ? 5000 : 3 * PATIENCE),
		     -ETIMEDOUT, VICTIM);
	EQUAL(result.status.phase, RDMANODE_PHASE_JOIN);
	OK(result.status.reporter);
}

TEST(mesh_names_a_rank_that_never_starts, NOTHING)
{
	run_ranks(4, wait_for_an_absent_rank);
}

TEST(mesh_names_a_root_that_never_starts, NOTHING)
{
	struct rdmanode *mesh;

	expect_blame(join(&mesh, JOB(.rank = 1, .size = 2), 5 * BRIEFLY), -ETIMEDOUT, 0);
	CHECK(result.status.cause == ENOENT || result.status.cause == ECONNREFUSED);
}

/* Side a is the root of three ranks. At side b two processes join as @first and @second. */
static void misjoin(struct rdmanode_job first, struct rdmanode_job second, int err, uint32_t rank)
{
	struct rdmanode_job root = { "selftest", host_a, 0, 3, 0, "secret", 6 };
	struct rdmanode *mesh;
	pid_t child;

	if (at_a) {
		/* It stays open, so that even a late rank hears the verdict. */
		OK(rdmanode_join(&mesh, &root, WITH(.flags = RDMANODE_NONBLOCK), PATIENCE));
		expect_blame(await_end(mesh), err, rank);
		return;
	}
	child = spawn();
	expect_blame(join(&mesh, child ? first : second, PATIENCE), err, rank);
	if (!child)
		exit(0);
	reap(child);
}

TEST(mesh_names_a_rank_that_is_claimed_twice, NOTHING)
{
	misjoin(JOB(.rank = 1, .size = 3), JOB(.rank = 1, .size = 3), -EEXIST, 1);
}

TEST(mesh_names_a_rank_that_disagrees_on_the_size, NOTHING)
{
	misjoin(JOB(.rank = 1, .size = 3), JOB(.rank = 2, .size = 4), -ERANGE, 2);
}

TEST(mesh_gives_no_place_to_a_wrong_key_or_an_old_generation, NOTHING)
{
	struct rdmanode *mesh;

	if (!at_a) {
		EQUAL(join(&mesh, JOB(.rank = 1, .size = 2, .generation = 5, .secret = "wrong"),
			   PATIENCE),
		      -EKEYREJECTED);
		EQUAL(join(&mesh, JOB(.rank = 1, .size = 2, .generation = 4), PATIENCE), -ESTALE);
		EQUAL(join(&mesh, JOB(.rank = 1, .size = 2, .generation = 6), BRIEFLY), -ETIMEDOUT);
	}
	OK(join(&mesh, JOB(.rank = !at_a, .size = 2, .generation = 5), PATIENCE));
	greet_all(mesh, !at_a, 2);
}

TEST(mesh_root_must_be_where_it_is_said_to_be, TWO_HOSTS)
{
	struct rdmanode *mesh;

	EQUAL(join(&mesh, JOB(.root = peer, .size = 2), PATIENCE), -EADDRNOTAVAIL);
	CONTAINS(result.text, "rank 0 must run on the root");
}

static bool child_keeps_descriptor;

static void lose_a_rank(uint32_t rank, uint32_t size)
{
	struct rdmanode *mesh;
	uint32_t from;
	int err;

	OK(join(&mesh, JOB(.rank = rank, .size = size), PATIENCE));
	if (rank == VICTIM) {
		/* Each of the others says when it has joined. */
		for (uint32_t i = 1; i < size; i++)
			OK(rdmanode_recv_from(mesh, memset(&from, 0xff, 4), NULL, 0, PATIENCE));
		if (child_keeps_descriptor && !spawn())
			pause();
		return;
	}
	OK(rdmanode_send_to(mesh, VICTIM, NULL, 0, PATIENCE));
	err = rdmanode_barrier(mesh, PATIENCE);
	rdmanode_explain(mesh, err, &result);
	expect_blame(err, -ECONNRESET, VICTIM);
	CHECK(result.status.reporter < size);
	EQUAL(rdmanode_send_to(mesh, rank, NULL, 0, 0), -ECONNRESET);
}

TEST(mesh_survivors_name_the_rank_that_died, NOTHING)
{
	run_ranks(8, lose_a_rank);
}

TEST(mesh_rank_dies_with_its_process_though_a_child_lives, NOTHING)
{
	child_keeps_descriptor = true;
	run_ranks(6, lose_a_rank);
}

TEST(mesh_barrier_deadline_fails_the_mesh, NOTHING)
{
	struct rdmanode_job job = { "slow", host_a, !at_a, 2, 0, "x", 1 };
	struct rdmanode *mesh;

	OK(rdmanode_join(&mesh, &job, WITH(.barrier_timeout_ms = BRIEFLY), PATIENCE));
	meet();
	if (at_a)
		EQUAL(rdmanode_barrier(mesh, RDMANODE_FOREVER), -ETIME);
	expect_blame(await_end(mesh), -ETIME, 1);
}

TEST(mesh_fails_when_the_cable_is_cut, GUESTS)
{
	struct rdmanode *mesh;

	reload_both("peer_timeout_ms=3000");
	mesh = mesh_by_endpoints();
	meet();
	set_cable("loss 100%");
	expect_blame(await_end(mesh), -EHOSTDOWN, at_a);
	set_cable(NULL);
}

static int join_by_key_file(const char *name, uint32_t rank, uint32_t size)
{
	struct rdmanode_job job = { .name = name, .root = self, .rank = rank, .size = size };
	struct rdmanode *mesh;

	return rdmanode_join(&mesh, &job, WITH(), 3 * PATIENCE) ?: rdmanode_leave(mesh);
}

static char *fresh_home(void)
{
	char *home = mkdtemp(text("%s/home-XXXXXX", getenv("TMPDIR") ?: "/tmp"));

	CHECK(home);
	OK(setenv("HOME", home, 1));
	OK(unsetenv("RDMANODE_KEY"));
	return text("%s/.rdmanode-key", home);
}

TEST(mesh_ranks_that_race_to_make_the_key_file_get_one_key, NOTHING)
{
	pid_t children[16];
	struct stat file;
	char *path;

	if (!at_a)
		return;
	path = fresh_home();
	for (uint32_t rank = 0; rank < ARRAY_SIZE(children); rank++) {
		children[rank] = spawn();
		if (!children[rank]) {
			OK(join_by_key_file("race", rank, ARRAY_SIZE(children)));
			exit(0);
		}
	}
	for (size_t rank = 0; rank < ARRAY_SIZE(children); rank++)
		reap(children[rank]);
	OK(stat(path, &file));
	EQUAL(file.st_mode & 0777, 0600);
	OK(shell("rm \"$HOME/.rdmanode-key\" && rmdir \"$HOME\""));
}

TEST(mesh_key_file_may_end_in_crlf_but_must_be_private, NOTHING)
{
	char *path, *name = text("crlf-%d", at_a);
	pid_t child;

	path = fresh_home();
	OK(shell("printf 'two words\\r\\n' >%s && chmod 644 %s", path, path));
	EQUAL(join_by_key_file(name, 0, 1), -ENOKEY);
	CONTAINS(result.text, "chmod 600");
	OK(chmod(path, 0600));

	child = spawn();
	if (!child)
		OK(setenv("RDMANODE_KEY", "two words", 1));
	OK(join_by_key_file(name, !child, 2));
	if (!child)
		exit(0);
	reap(child);

	OK(truncate(path, 0));
	EQUAL(join_by_key_file(name, 0, 1), -ENOKEY);
	CONTAINS(result.text, "is empty");
	OK(shell("rm -r \"$HOME\""));
}

TEST(mesh_delivers_the_last_messages_of_a_rank_that_died, NOTHING)
{
	static char message[RDMANODE_DEFAULT_MESSAGE];
	struct rdmanode *mesh = mesh_by_endpoints();
	uint32_t rank = 1;

	meet();
	for (int i = 0; i < 3; i++) {
		if (at_a) {
			EQUAL(rdmanode_recv_from(mesh, &rank, message, sizeof(message), PATIENCE),
			      sizeof(message));
			CHECK(is_filled(message, sizeof(message), i));
		} else {
			fill(message, sizeof(message), i);
			OK(rdmanode_send_to(mesh, 0, message, sizeof(message), 0));
		}
	}
	if (at_a)
		expect_blame(await_end(mesh), -ECONNRESET, 1);
	else
		rdmanode_close(mesh);
}

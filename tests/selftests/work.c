// SPDX-License-Identifier: MIT
/* The verbs helpers. */
#include <poll.h>

#include "connection.h"

#define ALL_ACCESS \
	(RDMANODE_REMOTE_WRITE | RDMANODE_REMOTE_READ | (is_iwarp() ? 0 : RDMANODE_REMOTE_ATOMIC))

static char memory[8192] __attribute__((aligned(8)));
static struct rdmanode *connection;
static struct rdmanode_region *region;
static struct rdmanode_remote remote;
static struct rdmanode_completion done;

static void set_up(void)
{
	connection = connection_pair();
	remote = offer(connection, &region, memory, sizeof(memory), ALL_ACCESS);
}

static void await_one(uint64_t tag)
{
	EQUAL(rdmanode_complete(connection, &done, 1, PATIENCE), 1);
	EQUAL(done.tag, tag);
	OK(done.error);
}

TEST(work_gathers_and_scatters, DEVICE)
{
	struct rdmanode_buffer parts[3];

	set_up();
	for (size_t i = 0; i < 3; i++)
		parts[i] = (struct rdmanode_buffer){ region, memory + 1000 * i,
						     at_a ? 10 : 5 + 5 * i };
	if (!at_a) {
		EQUAL(rdmanode_post(connection, WORK(RECV, .buffers = parts, .count = 3, .tag = 7),
				    1),
		      1);
		meet();
		await_one(7);
		EQUAL(done.len, 30);
		CHECK(!strcmp(memory, "01234") && !strcmp(memory + 1000, "56789abcde"));
		OK(strcmp(memory + 2000, "fghijABCDEFGHIJ"));
		return;
	}
	memcpy(memory, "0123456789", 10);
	memcpy(memory + 1000, "abcdefghij", 10);
	memcpy(memory + 2000, "ABCDEFGHIJ", 10);
	meet();
	OK(rdmanode_run(connection, WORK(SEND, .buffers = parts, .count = 3), NULL, PATIENCE));
}

TEST(work_gathers_a_write_and_scatters_a_read, DEVICE)
{
	struct rdmanode_buffer parts[2];

	set_up();
	if (!at_a)
		return;
	parts[0] = (struct rdmanode_buffer){ region, memcpy(memory + 100, "gat", 3), 3 };
	parts[1] = (struct rdmanode_buffer){ region, memcpy(memory, "hered", 5), 5 };
	OK(rdmanode_run(connection, WORK(WRITE, .buffers = parts, .count = 2, .remote = remote),
			NULL, PATIENCE));
	parts[0] = (struct rdmanode_buffer){ region, memory + 200, 6 };
	parts[1] = (struct rdmanode_buffer){ region, memory + 300, 2 };
	/* iWARP reads into one buffer. */
	OK(rdmanode_run(connection,
			WORK(READ, .buffers = parts, .count = is_iwarp() ? 1 : 2, .remote = remote),
			NULL, PATIENCE));
	CHECK(!strcmp(memory + 200, "gather") && (is_iwarp() || !strcmp(memory + 300, "ed")));
}

TEST(work_carries_immediates_where_the_device_can, DEVICE)
{
	set_up();
	for (uint32_t i = 0; i < 2; i++) {
		struct rdmanode_work work = { i ? RDMANODE_WRITE : RDMANODE_SEND,
					      RDMANODE_IMMEDIATE,
					      BUFFER(region, memory, 64),
					      remote,
					      0x01020304 + i,
					      0,
					      0,
					      0 };

		if (is_iwarp()) {
			EQUAL(rdmanode_run(connection, &work, NULL, PATIENCE), -EOPNOTSUPP);
		} else if (at_a) {
			fill(memory, 64, i);
			OK(rdmanode_run(connection, &work, NULL, PATIENCE));
		} else {
			OK(rdmanode_run(connection, WORK(RECV, BUFFER(region, memory, 64)), &done,
					PATIENCE));
			CHECK(done.flags == RDMANODE_IMMEDIATE && done.immediate == work.immediate);
			CHECK(done.len == 64 && is_filled(memory, 64, i));
		}
	}
}

static uint64_t atomic(enum rdmanode_op op, uint64_t compare, uint64_t operand)
{
	struct rdmanode_work work = { op,      0, BUFFER(region, memory, 8), remote, 0, compare,
				      operand, 0 };
	uint64_t old;

	OK(rdmanode_run(connection, &work, NULL, PATIENCE));
	memcpy(&old, memory, sizeof(old));
	return old;
}

TEST(work_does_atomics_with_the_defaults_where_the_device_can, DEVICE)
{
	set_up();
	if (is_iwarp()) {
		EQUAL(rdmanode_post(connection,
				    WORK(FETCH_ADD, BUFFER(region, memory, 8), .remote = remote),
				    1),
		      -EOPNOTSUPP);
		CONTAINS(rdmanode_explain(connection, -EOPNOTSUPP, &result), "device cannot");
	} else if (at_a) {
		EQUAL(atomic(RDMANODE_FETCH_ADD, 0, 1ULL << 40), 0);
		EQUAL(atomic(RDMANODE_COMPARE_SWAP, 5, 6), 1ULL << 40);
		EQUAL(atomic(RDMANODE_COMPARE_SWAP, 1ULL << 40, 9), 1ULL << 40);
		EQUAL(atomic(RDMANODE_FETCH_ADD, 0, 0), 9);
	}
}

TEST(work_is_checked_before_it_is_posted, DEVICE)
{
	struct rdmanode_buffer many[5];
	struct rdmanode_region *other;

	set_up();
	for (size_t i = 0; i < ARRAY_SIZE(many); i++)
		many[i] = (struct rdmanode_buffer){ region, memory, 1 };
	EQUAL(rdmanode_post(connection, WORK(SEND, .buffers = many, .count = 5), 1), -E2BIG);
	EQUAL(rdmanode_post(connection, WORK(RECV, BUFFER(region, memory + 1, sizeof(memory))), 1),
	      -ERANGE);
	EQUAL(rdmanode_post(connection, WORK(READ, BUFFER(region, memory, 1)), 1), -ERANGE);
	EQUAL(rdmanode_post(connection, WORK(READ, .flags = RDMANODE_FLUSH), 1), -EINVAL);
	OK(rdmanode_register(&other, rdmanode_pd(connection_pair()), memory, 8, 0));
	EQUAL(rdmanode_post(connection, WORK(SEND, BUFFER(other, memory, 8)), 1), -EINVAL);
	EQUAL(rdmanode_complete(connection, &done, 1, 0), -EAGAIN);
}

TEST(work_in_batches_completes_through_a_poll_loop, DEVICE)
{
	enum {
		COUNT = 500,
		SIZE = 16
	};
	static struct rdmanode_buffer buffers[COUNT];
	static struct rdmanode_work work[COUNT];
	struct rdmanode_completion some[7];
	int posted = 0, completed = 0, got;

	set_up();
	if (at_a)
		fill(memory, COUNT * SIZE, 1);
	for (size_t i = 0; i < COUNT; i++) {
		buffers[i] = (struct rdmanode_buffer){ region, memory + i * SIZE, SIZE };
		work[i] = (struct rdmanode_work){ .op = RDMANODE_WRITE,

						  .buffers = &buffers[i],
						  .count = 1,
						  .tag = i };
		OK(rdmanode_remote_range(&work[i].remote, remote, i * SIZE, SIZE));
	}
	/* More than the queue holds, so it fills up on the way. */
	while (at_a && completed < COUNT) {
		got = rdmanode_post(connection, work + posted, COUNT - posted);
		CHECK(got >= 0 || got == -EAGAIN);
		posted += got > 0 ? got : 0;
		while ((got = rdmanode_complete(connection, some, ARRAY_SIZE(some), 0)) > 0)
			for (int i = 0; i < got; i++)
				CHECK(!some[i].error && some[i].tag == (uint64_t)completed++);
		EQUAL(got, -EAGAIN);
		if (completed < posted)
			EQUAL(wait_for(rdmanode_completion_fd(connection), POLLIN, PATIENCE),
			      POLLIN);
	}
	if (at_a)
		OK(rdmanode_run(connection, WORK(FLUSH_WRITES, .remote = remote), NULL, PATIENCE));
	meet();
	CHECK(is_filled(memory, COUNT * SIZE, 1));
}

TEST(work_that_is_not_collected_fills_the_queue_and_loses_no_completion, DEVICE)
{
	uint64_t posted = 0;

	set_up();
	for (bool rested = false; at_a;) {
		int got = rdmanode_post(
			connection,
			WORK(WRITE, BUFFER(region, memory, 8), .remote = remote, .tag = posted), 1);

		if (got == -EAGAIN && rested)
			break;
		rested = got == -EAGAIN;
		if (rested)
			usleep(1000 * BRIEFLY);
		else
			EQUAL(got, 1);
		posted += !rested;
		CHECK(posted < 1000);
	}
	for (uint64_t i = 0; i < posted; i++)
		await_one(i);
	if (at_a)
		OK(rdmanode_rdma_read(connection, remote, region, memory + 8, 8, PATIENCE));
	meet();
}

TEST(work_that_blocks_keeps_other_completions_for_later, DEVICE)
{
	set_up();
	for (uint64_t i = 0; at_a && i < 40; i++)
		EQUAL(rdmanode_post(connection,
				    WORK(WRITE, BUFFER(region, memory, 8), .remote = remote,
					 .tag = i),
				    1),
		      1);
	if (at_a)
		OK(rdmanode_rdma_read(connection, remote, region, memory + 8, 8, PATIENCE));
	for (uint64_t i = 0; at_a && i < 40; i++)
		await_one(i);
}

TEST(work_buffer_is_safe_after_a_timeout, DEVICE)
{
	set_up();
	if (!at_a)
		EQUAL(rdmanode_run(connection, WORK(RECV, BUFFER(region, memory, 64)), NULL,
				   BRIEFLY),
		      -ETIMEDOUT);
	fill(memory, 64, at_a);
	meet();
	if (at_a)
		CHECK(rdmanode_run(connection, WORK(SEND, BUFFER(region, memory, 64)), NULL,
				   3 * BRIEFLY) < 0);
	meet();
	CHECK(is_filled(memory, 64, at_a));
}

TEST(work_completes_with_an_error_when_the_connection_ends, DEVICE)
{
	set_up();
	EQUAL(rdmanode_post(connection, WORK(RECV, BUFFER(region, memory, 64), .tag = 3), 1), 1);
	meet();
	if (at_a)
		OK(rdmanode_shutdown(connection, 0));
	EQUAL(rdmanode_complete(connection, &done, 1, PATIENCE), 1);
	CHECK(done.tag == 3 && done.error == -ENOTCONN);
	EQUAL(rdmanode_complete(connection, &done, 1, PATIENCE), -ENOTCONN);
}

/* With no RNR retries, a message that came before its receive, or before RTR, would be lost. */
static void send_at_once(bool from_a)
{
	struct rdmanode_tuning strict = { .set = RDMANODE_TUNE_RNR_RETRIES |
						 RDMANODE_TUNE_RETRIES };
	struct rdmanode *listener;
	char *address;

	listener = listen_at_b(WITH(.tuning = strict), &address);
	if (at_a) {
		OK(rdmanode_resolve_address(&connection, address, WITH(.tuning = strict),
					    PATIENCE));
		OK(rdmanode_resolve_route(connection, PATIENCE) ?:
			   rdmanode_create_qp(connection, NULL));
	} else {
		OK(rdmanode_take(&connection, listener, WITH(), PATIENCE));
	}
	OK(rdmanode_register(&region, rdmanode_pd(connection), memory, 64, 0));
	fill(memory, 64, at_a);
	if (at_a != from_a)
		EQUAL(rdmanode_post(connection, WORK(RECV, BUFFER(region, memory, 64)), 1), 1);
	OK(at_a ? rdmanode_establish(connection, NULL, 0, &result, PATIENCE) :
		  rdmanode_accept(connection, NULL, 0, PATIENCE));
	if (at_a == from_a)
		EQUAL(rdmanode_post(connection, WORK(SEND, BUFFER(region, memory, 64)), 1), 1);
	await_one(0);
	CHECK(is_filled(memory, 64, from_a));
}

TEST(work_sent_the_moment_of_connection_arrives, DEVICE)
{
	send_at_once(true);
	/* On iWARP the active side must send first. */
	if (!is_iwarp())
		send_at_once(false);
}

/* With no retries, a packet that met a QP which was not ready would fail its send. */
TEST(work_sent_the_moment_of_a_direct_connection_arrives, DEVICE)
{
	struct rdmanode_tuning strict = { .set = RDMANODE_TUNE_RETRIES };
	struct rdmanode *channel = channel_pair(WITH(.flags = RDMANODE_TAKE_DIRECT));

	for (int from_a = is_iwarp(); from_a < 2; from_a++) {
		if (at_a)
			OK(rdmanode_connect_direct(
				&connection, channel,
				WITH(.tuning = strict, .flags = RDMANODE_NONBLOCK), PATIENCE));
		else
			OK(rdmanode_take(&connection, channel, WITH(), PATIENCE));
		OK(rdmanode_register(&region, rdmanode_pd(connection), memory, 64, 0));
		fill(memory, 64, at_a);
		if (at_a != from_a)
			EQUAL(rdmanode_post(connection, WORK(RECV, BUFFER(region, memory, 64)), 1),
			      1);
		if (!at_a)
			OK(rdmanode_accept(connection, NULL, 0, PATIENCE));
		while (at_a && next_event(connection).type != RDMANODE_ESTABLISHED)
			;
		if (at_a == from_a)
			EQUAL(rdmanode_post(connection, WORK(SEND, BUFFER(region, memory, 64)), 1),
			      1);
		await_one(0);
		CHECK(is_filled(memory, 64, from_a));
	}
}

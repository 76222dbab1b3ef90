// SPDX-License-Identifier: MIT
/* Trunks under faults and at their limits. A sleep here is the fault, never a wait for something. */
#include <endian.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/wait.h>

#include "contract.h"
#include "mesh.h"
#include "trunk.h"

#define TRUNK_PORT 921

static bool has_trunk(void)
{
	return !shell("rdma resource show qp | grep -q 'type RC'");
}

TEST(trunk_works_over_ipv6, GUESTS)
{
	peer = getenv("PEER6");
	echo_once(channel_pair(NULL));
	CHECK(is_host(&result.status.peer, peer));
}

TEST(trunk_is_refused_by_a_host_with_no_server, GUESTS)
{
	struct rdmanode *channel;

	reload_both("");
	EQUAL(rdmanode_open(&channel, peer, "any", WITH(), PATIENCE), -ECONNREFUSED);
	EQUAL(result.status.phase, RDMANODE_PHASE_CONNECT);
	meet();
	echo_once(channel_pair(NULL));
}

TEST(trunk_bound_to_the_routed_address_serves_unbound_opens_too, GUESTS)
{
	const char *const ends[][2] = { { self, peer }, { getenv("SELF6"), getenv("PEER6") } };

	reload_both("");
	serve_at_b("open", NULL);
	for (size_t i = 0; at_a && i < ARRAY_SIZE(ends); i++) {
		struct rdmanode *channel;

		EQUAL(rdmanode_open(&channel, ends[i][1], "none", WITH(.address = ends[i][0]),
				    PATIENCE),
		      -ENOENT);
		EQUAL(rdmanode_open(&channel, ends[i][1], "none", WITH(), PATIENCE), -ENOENT);
		OK(shell("[ $(rdma resource show qp | grep -c 'type RC') = %zu ]", i + 1));
	}
	meet();
}

TEST(trunk_dials_that_cross_both_work, GUESTS)
{
	for (int round = 0; round < 4; round++) {
		struct rdmanode *server, *out, *in;

		reload_both("");
		OK(rdmanode_serve(&server, "crossed", WITH()));
		meet();
		OK(rdmanode_open(&out, peer, "crossed", WITH(.flags = RDMANODE_NONBLOCK),
				 PATIENCE));
		in = open_or_accept(server, NULL, NULL);
		EQUAL(next_event(out).type, RDMANODE_ESTABLISHED);
		echo_once(at_a ? out : in);
		echo_once(at_a ? in : out);
		meet();
		rdmanode_close(in);
		rdmanode_close(out);
		rdmanode_close(server);
	}
}

TEST(trunk_survives_loss_and_reordering, GUESTS)
{
	struct rdmanode *channel;

	/* A packet that nothing follows is sent again only after a fifth of the timeout. */
	reload_both("peer_timeout_ms=3000");
	channel = channel_pair(NULL);
	set_cable("delay 2ms loss 5% reorder 5%");
	trade_messages(channel, 150, 8000);
}

TEST(trunk_survives_an_outage_shorter_than_the_timeout, GUESTS | TIME)
{
	struct rdmanode *channel = channel_pair(NULL);
	unsigned int count;

	meet();
	set_cable("loss 100%");
	count = fill_window(channel);
	sleep(7);
	set_cable(NULL);
	drain_window(channel, count);
}

TEST(trunk_names_a_silent_host_and_is_dialled_again, GUESTS)
{
	struct rdmanode *channel;
	struct rdmanode_event event;
	long cut;

	reload_both(at_full_size() ? "" : "peer_timeout_ms=3000");
	channel = channel_pair(NULL);
	meet();
	set_cable("loss 100%");
	cut = now_ms();
	if (at_a) {
		OK(send_with_receipt(channel, 99));
		event = next_event(channel);
		CHECK(event.type == RDMANODE_RECEIPT && event.tag == 99 && event.error);
	}
	/* Side a's message may have beaten side b's cut, but its receipt cannot have. */
	while (!at_a && rdmanode_recv(channel, NULL, 0, PATIENCE) == 0)
		;
	EQUAL(await_end(channel), -EHOSTDOWN);
	CHECK(now_ms() - cut < 15000);
	CONTAINS(result.text, peer);
	set_cable(NULL);
	meet();
	echo_once(channel_pair(NULL));
}

static void flood(struct rdmanode *channel, bool stops)
{
	/* That fills the least window. */
	for (unsigned int i = 0; i < 2; i++) {
		fill(result.data, FILLER, i);
		OK(rdmanode_send(channel, result.data, FILLER, 0));
	}
	if (stops)
		raise(SIGSTOP);
	drain_window(channel, 2);
	trade_messages(channel, 200, FILLER);
	exit(EXIT_SUCCESS);
}

TEST(trunk_carries_on_past_a_flooded_reader_that_is_stopped_beyond_the_timeout, GUESTS | TIME)
{
	struct rdmanode *flooded, *other, *mesh;
	bool late = false;
	pid_t child;
	int status;

	reload_both("peer_timeout_ms=2000");
	flooded = channel_pair(WITH(.max_message = FILLER, .window = 1));
	other = channel_pair(WITH(.max_message = FILLER, .window = 1));
	mesh = mesh_by_endpoints();
	child = spawn();
	if (!child)
		flood(flooded, !at_a);
	CHECK(at_a || (waitpid(child, &status, WUNTRACED) == child && WIFSTOPPED(status)));
	meet();
	for (long begun = now_ms(); !late;) {
		bool mine = now_ms() - begun > 5000, theirs;

		trade_messages(other, 20, FILLER);
		OK(rdmanode_barrier(mesh, PATIENCE));
		exchange(&mine, &theirs, sizeof(mine));
		late = mine && theirs;
	}
	OK(kill(child, SIGCONT));
	reap(child);
}

TEST(trunk_heartbeats_keep_a_stopped_process_alive, GUESTS | TIME)
{
	struct rdmanode *channel;

	reload_both("peer_timeout_ms=2000");
	channel = channel_pair(NULL);
	OK(wait_for(rdmanode_fd(channel), POLLIN, 5000));
	meet();
	echo_once(channel);
}

TEST(trunk_outlives_its_users_and_idles_out, GUESTS | TIME)
{
	struct rdmanode *channel;
	long begun;

	reload_both("idle_timeout_ms=4000");
	channel = channel_pair(NULL);
	echo_once(channel);
	rdmanode_close(channel);
	CHECK(has_trunk());
	for (begun = now_ms(); has_trunk();)
		CHECK(now_ms() - begun < PATIENCE);
	meet();
	echo_once(channel_pair(NULL));
}

TEST(trunk_idling_out_never_fails_an_open, GUESTS | TIME)
{
	struct rdmanode *server;

	reload_both("idle_timeout_ms=1000 peer_timeout_ms=2000");
	server = serve_at_b("idle", NULL);
	for (int ms = 950; ms < 1300; ms += 50) {
		struct rdmanode *channel = open_or_accept(server, "idle", NULL);

		echo_once(channel);
		rdmanode_close(channel);
		if (at_a)
			usleep(ms * 1000);
	}
}

/* Returns why it did not open, or 0. Either way there is one end, and nothing behind it. */
static int read_to_the_end(struct rdmanode *channel, int number)
{
	static uint64_t records[RDMANODE_EVENT_SIZE / sizeof(uint64_t)];
	int fd = rdmanode_fd(channel), ends = 0, err = 0, messages = 0;
	struct rdmanode_event event;
	const void *at = records;
	size_t len;

	EQUAL(wait_for(fd, 0, PATIENCE), POLLHUP);
	len = read(fd, records, sizeof(records));
	while (rdmanode_unpack(channel, &event, &at, &len) > 0) {
		OK(ends);
		ends += event.type == RDMANODE_END;
		messages += event.type == RDMANODE_MESSAGE;
		CHECK(event.type != RDMANODE_MESSAGE || *(const int *)event.data == number);
		err = event.error;
	}
	CHECK(ends && !read(fd, records, sizeof(records)));
	CHECK(messages ? err == -ECONNRESET : err == -ETIMEDOUT || err == -ENOSPC);
	return messages ? 0 : err;
}

TEST(trunk_slots_are_limited_and_reused_without_crosstalk, GUESTS)
{
	struct rdmanode *server, *held, *channel;
	int number, err;

	reload_both("trunk_slots=2");
	server = serve_at_b("few", NULL);
	held = open_or_accept(server, "few", NULL);
	channel = open_or_accept(server, "few", NULL);
	if (at_a) {
		EQUAL(rdmanode_open(&(struct rdmanode *){ NULL }, peer, "few", WITH(), PATIENCE),
		      -ENOSPC);
		CONTAINS(result.text, "trunk_slots");
	}
	meet();
	rdmanode_close(channel);

	/* Timeouts, accepts and closes race for the one free slot. The last open must succeed. */
	for (int i = 0; at_a && i <= 200; i += i < 200 || !err) {
		OK(rdmanode_open(&channel, peer, "few",
				 WITH(.data = &i, .data_len = sizeof(i),
				      .flags = RDMANODE_NONBLOCK),
				 i < 200 && i % 3 ? i % 3 - 1 : PATIENCE));
		err = read_to_the_end(channel, i);
		rdmanode_close(channel);
	}
	for (int last = -1; !at_a && last < 200; last = number) {
		OK(rdmanode_take(&channel, server, WITH(), PATIENCE));
		memcpy(&number, result.data, sizeof(number));
		CHECK(number > last);
		if (!rdmanode_accept(channel, NULL, 0, 0))
			rdmanode_send(channel, &number, sizeof(number), 0);
		rdmanode_close(channel);
	}
	echo_once(held);
}

/* Dials the trunk port as a program, with a hello for these versions. */
int dial_as(uint16_t version, struct rdmanode **connection)
{
	uint32_t hello[12] = {
		htole32(0x45444f4e),
		htole32(version << 16 | version),
		0,
		htole32(16384),
		htole32(16),
		htole32(100),
		htole32(10000),
		htole32(60000),
	};

	return rdmanode_connect(connection, text("[%s]:%d", peer, TRUNK_PORT),
				WITH(.data = hello, .data_len = sizeof(hello)), PATIENCE);
}

TEST(trunk_port_refuses_other_versions_and_caps_a_source, GUESTS)
{
	struct rdmanode *channel, *stranger;

	reload_both("source_trunks=2");
	serve_at_b("open", NULL);
	channel = channel_pair(NULL);
	if (at_a) {
		EQUAL(dial_as(2, &stranger), -ECONNABORTED);
		OK(memcmp(result.data, "NODE\1\0\1\0", 8));
		OK(dial_as(1, &stranger));
		EQUAL(dial_as(1, &stranger), -EBUSY);
	}
	echo_once(channel);
}

TEST(trunk_port_logs_nothing_of_what_a_peer_does, GUESTS)
{
	struct rdmanode *object, *bystander;
	char line[1024];
	int log;

	reload_both("source_trunks=2");
	serve_at_b("open", NULL);
	bystander = channel_pair(NULL);
	log = open("/dev/kmsg", O_RDONLY | O_NONBLOCK);
	OK(lseek(log, 0, SEEK_END));
	meet();
	for (int i = 0; at_a && i < 10; i++) {
		EQUAL(rdmanode_open(&object, peer, "none", WITH(), PATIENCE), -ENOENT);
		EQUAL(dial_as(2, &object), -ECONNABORTED);
		/* This one is over the cap, or breaks the protocol with an empty buffer. */
		if (!dial_as(1, &object)) {
			rdmanode_run(object, &(struct rdmanode_work){ .op = RDMANODE_SEND }, NULL,
				     PATIENCE);
			EQUAL(wait_for(rdmanode_fd(object), 0, PATIENCE), POLLHUP);
		}
		rdmanode_close(object);
	}
	echo_once(bystander);
	/* Nor may it have a driver log a line each time. */
	for (int lines = 1; read(log, memset(line, 0, sizeof(line)), sizeof(line) - 1) > 0; lines++)
		CHECK(!strstr(line, "rdmanode:") && lines < 5);
}

TEST(trunk_to_a_peer_of_another_version_says_so, GUESTS)
{
	struct rdmanode *listener, *object;

	reload_both("");
	if (!at_a)
		OK(rdmanode_listen(&listener, text(":%d", TRUNK_PORT), WITH()));
	meet();
	if (at_a) {
		EQUAL(rdmanode_open(&object, peer, "any", WITH(), PATIENCE), -EPROTONOSUPPORT);
		return;
	}
	OK(rdmanode_take(&object, listener, WITH(), PATIENCE));
	OK(rdmanode_reject(object, "NODE\2\0\3\0", 8));
	EQUAL(rdmanode_serve(&object, "any", WITH()), -EISCONN);
}

TEST(trunk_cap_is_named_to_whoever_opens, GUESTS)
{
	struct rdmanode *channel;

	reload_both("source_trunks=0");
	serve_at_b("capped", NULL);
	if (at_a) {
		EQUAL(rdmanode_open(&channel, peer, "capped", WITH(), PATIENCE), -EBUSY);
		CONTAINS(result.text, "source_trunks");
	}
}

TEST(trunk_that_is_being_dialled_holds_up_no_kill, GUESTS | TIME)
{
	struct rdmanode *server, *channel;

	reload_both("");
	server = serve_at_b("late", NULL);
	if (at_a) {
		pid_t child;

		set_cable("loss 100%");
		child = spawn();
		if (!child)
			exit(rdmanode_open(&channel, peer, "late", WITH(), RDMANODE_FOREVER));
		OK(shell("until grep -qs '^state:.connecting' /proc/%d/fdinfo/*; do :; done",
			 child));
		kill_at_once(child);
		set_cable(NULL);
	}
	/* The open that never left does not come first. */
	echo_once(open_or_accept(server, "late", NULL));
}

TEST(trunk_port_is_not_for_ordinary_users, ROOT | DEVICE)
{
	struct rdmanode *listener;

	become_user(60000);
	EQUAL(rdmanode_listen(&listener, text(":%d", TRUNK_PORT), WITH()), -EACCES);
}

TEST(trunk_lingers_through_rmmod, GUESTS)
{
	struct rdmanode *channel = channel_pair(NULL);
	unsigned int count = at_a ? fill_window(channel) : 0, theirs;

	if (at_a) {
		rdmanode_close(channel);
		reload_module("");
	}
	exchange(&count, &theirs, sizeof(count));
	if (!at_a) {
		drain_window(channel, theirs);
		EQUAL(await_end(channel), -ECONNRESET);
	}
}

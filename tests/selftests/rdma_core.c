// SPDX-License-Identifier: MIT
/* Against rdma-core's own programs, each as client and as server. Side b always serves. */
#include <endian.h>

#include "connection.h"

#define PINGS 3
#define DATAGRAMS 5
#define ROUTING_HEADER 40

static struct {
	/* How rping describes a buffer. */
	struct rping_buffer {
		__be64 address;
		__be32 key;
		__be32 len;
	} in, out;
	char source[256], sink[256];
} memory;

static struct rdmanode *connection;
static struct rdmanode_region *region;
static char output[4096];

static void run_to_the_end(FILE *program)
{
	output[fread(output, 1, sizeof(output) - 1, program)] = '\0';
	snprintf(result.text, sizeof(result.text), "%.300s", output);
	OK(pclose(program));
}

static void post_receive(void *address, size_t len)
{
	EQUAL(rdmanode_post(connection, WORK(RECV, BUFFER(region, address, len)), 1), 1);
}

static struct rdmanode_completion await_receive(size_t len)
{
	struct rdmanode_completion done;

	EQUAL(rdmanode_complete(connection, &done, 1, PATIENCE), 1);
	OK(done.error);
	EQUAL(done.len, len);
	return done;
}

static void send_out(void)
{
	OK(rdmanode_run(connection, WORK(SEND, BUFFER(region, &memory.out, sizeof(memory.out))),
			NULL, PATIENCE));
}

static void register_memory(void)
{
	OK(rdmanode_register(&region, rdmanode_pd(connection), &memory, sizeof(memory),
			     RDMANODE_REMOTE_READ | RDMANODE_REMOTE_WRITE));
}

/* Side b runs the server, which does not say when it listens. Returns whether this is side a. */
static bool connect_to(const char *server, int port, enum rdmanode_space space)
{
	long begun = now_ms();
	int err;

	if (!at_a) {
		run_to_the_end(start(server));
		return false;
	}
	while ((err = rdmanode_connect(&connection, text("[%s]:%d", peer, port),
				       WITH(.space = space), PATIENCE)) == -ECONNREFUSED) {
		CHECK(now_ms() - begun < PATIENCE);
		usleep(100000);
	}
	OK(err);
	register_memory();
	return true;
}

/* Side a runs the client. Returns whether this is side b, which then has a request to accept. */
static bool take_from(const char *client, int port, enum rdmanode_space space)
{
	struct rdmanode *listener;

	if (!at_a)
		OK(rdmanode_listen(&listener, text("[%s]:%d", self, port), WITH(.space = space)));
	meet();
	if (at_a) {
		run_to_the_end(start(client));
		return false;
	}
	OK(rdmanode_take(&connection, listener, WITH(), PATIENCE));
	register_memory();
	return true;
}

static void advertise(const char *buffer)
{
	memory.out = (struct rping_buffer){ htobe64((uintptr_t)buffer),
					    htobe32(rdmanode_remote(region).key), htobe32(64) };
	post_receive(&memory.in, sizeof(memory.in));
	send_out();
	await_receive(sizeof(memory.in));
}

TEST(connection_is_a_client_of_rping, DEVICE)
{
	if (!connect_to(text("rping -s -v -a %s -p 7174 -C %d", self, PINGS), 7174,
			RDMANODE_SPACE_TCP)) {
		CONTAINS(output, "from rdmanode 2");
		return;
	}
	for (int i = 0; i < PINGS; i++) {
		snprintf(memory.source, sizeof(memory.source), "from rdmanode %d", i);
		advertise(memory.source);
		advertise(memory.sink);
		OK(strcmp(memory.sink, memory.source));
		/* rping's server has a race if the next ping comes before it has noted the last. */
		usleep(100000);
	}
	OK(rdmanode_shutdown(connection, PATIENCE));
}

static struct rdmanode_remote await_advertisement(void)
{
	struct rdmanode_remote remote;

	await_receive(sizeof(memory.in));
	remote = (struct rdmanode_remote){ be64toh(memory.in.address), be32toh(memory.in.len),
					   be32toh(memory.in.key) };
	post_receive(&memory.in, sizeof(memory.in));
	return remote;
}

TEST(connection_is_a_server_for_rping, DEVICE)
{
	if (!take_from(text("rping -c -v -V -a %s -p 7175 -C %d", peer, PINGS), 7175,
		       RDMANODE_SPACE_TCP)) {
		CONTAINS(output, "ping data: rdma-ping-2");
		return;
	}
	post_receive(&memory.in, sizeof(memory.in));
	OK(rdmanode_accept(connection, NULL, 0, PATIENCE));
	for (int i = 0; i < PINGS; i++) {
		OK(rdmanode_rdma_read(connection, await_advertisement(), region, memory.sink, 64,
				      PATIENCE));
		send_out();
		OK(rdmanode_rdma_write(connection, await_advertisement(), region, memory.sink, 64,
				       0, PATIENCE));
		EQUAL(rdmanode_post(connection,
				    WORK(SEND, BUFFER(region, &memory.out, sizeof(memory.out))), 1),
		      1);
		/* After the last, the client's disconnect may overtake the acknowledgement. */
		if (i < PINGS - 1)
			EQUAL(rdmanode_complete(connection, &(struct rdmanode_completion){}, 1,
						PATIENCE),
			      1);
	}
	EQUAL(await_end(connection), -ENOTCONN);
}

TEST(connection_is_a_client_of_rdma_server, DEVICE)
{
	if (!connect_to(text("rdma_server -s %s -p 7176", self), 7176, RDMANODE_SPACE_TCP)) {
		CONTAINS(output, "end 0");
		return;
	}
	post_receive(&memory.in, sizeof(memory.in));
	send_out();
	await_receive(sizeof(memory.in));
}

TEST(connection_is_a_server_for_rdma_client, DEVICE)
{
	if (!take_from(text("rdma_client -s %s -p 7177", peer), 7177, RDMANODE_SPACE_TCP)) {
		CONTAINS(output, "end 0");
		return;
	}
	post_receive(&memory.in, sizeof(memory.in));
	OK(rdmanode_accept(connection, NULL, 0, PATIENCE));
	await_receive(sizeof(memory.in));
	EQUAL(rdmanode_post(connection, WORK(SEND, BUFFER(region, &memory.out, sizeof(memory.out))),
			    1),
	      1);
	EQUAL(await_end(connection), -ENOTCONN);
}

static void expect_datagrams(void)
{
	for (int i = 0; i < DATAGRAMS; i++)
		post_receive(memory.sink, ROUTING_HEADER + 100);
}

/* udaddy learns where to reply from the immediate. */
static void send_datagrams(void)
{
	for (int i = 0; i < DATAGRAMS; i++)
		OK(rdmanode_run(connection,
				WORK(SEND, .flags = RDMANODE_IMMEDIATE,
				     BUFFER(region, memory.source, 100),
				     .immediate = rdmanode_qp(connection)->qp_num),
				NULL, PATIENCE));
}

TEST(connection_exchanges_datagrams_with_udaddy_either_way, DEVICE)
{
	struct rdmanode_completion last;

	if (is_iwarp())
		skip("iWARP has no datagrams");
	if (connect_to(text("udaddy -b %s -C %d", self, DATAGRAMS), 7174, RDMANODE_SPACE_UDP)) {
		expect_datagrams();
		send_datagrams();
		for (int i = 0; i < DATAGRAMS; i++)
			await_receive(ROUTING_HEADER + 100);
	} else {
		CONTAINS(output, "data transfers complete");
	}

	if (!take_from(text("udaddy -s %s -C %d", peer, DATAGRAMS), 7174, RDMANODE_SPACE_UDP)) {
		CONTAINS(output, "data transfers complete");
		return;
	}
	expect_datagrams();
	OK(rdmanode_accept(connection, NULL, 0, PATIENCE));
	for (int i = 0; i < DATAGRAMS; i++)
		last = await_receive(ROUTING_HEADER + 100);
	OK(rdmanode_reply_to(connection, &last, memory.sink));
	send_datagrams();
}

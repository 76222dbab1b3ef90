// SPDX-License-Identifier: MIT
/* Sessions of numbered messages. One may break off at any point, but never skip or repeat. */
#include "soak.h"

#define PORT 7471
#define RANKS 4
#define MESH_ROUNDS 20
#define TRANSFERS 10
/* For steps whose peer may be dead with nobody to say so. */
#define GIVE_UP_MS 4000
#define JOIN_MS 15000

/* One direction of a session. It is also the head of each message, and decides the rest. */
struct flow {
	uint32_t seed;
	uint32_t number;
};

static union {
	struct flow head;
	char bytes[RDMANODE_DEFAULT_MESSAGE];
} message, copy;

static struct rdmanode *server;

static struct flow new_flow(void)
{
	return (struct flow){ .seed = random() };
}

/* Most are short, and share buffers; one in 32 may be as long as any. */
static size_t body_len(struct flow flow)
{
	uint32_t mixed = (flow.seed + flow.number) * 2654435761U;

	return (mixed >> 8) % (mixed >> 27 ? 600 : sizeof(message) - sizeof(flow) + 1);
}

static size_t make_message(struct flow *flow)
{
	size_t len = body_len(*flow);

	message.head = *flow;
	fill(message.bytes + sizeof(*flow), len, flow->seed + flow->number);
	flow->number++;
	return sizeof(*flow) + len;
}

static void check_message(struct flow *flow, size_t len)
{
	if (!flow->number)
		flow->seed = copy.head.seed;
	EQUAL(copy.head.number, flow->number);
	EQUAL(copy.head.seed, flow->seed);
	EQUAL(len, sizeof(*flow) + body_len(*flow));
	CHECK(is_filled(copy.bytes + sizeof(*flow), body_len(*flow), flow->seed + flow->number));
	flow->number++;
	COUNT(tally->messages, 1);
	COUNT(tally->bytes, len);
}

/* For a wait that the kernel must end, whatever has become of the peer. */
static ssize_t never_hangs(ssize_t ret)
{
	CHECK(ret != -ETIMEDOUT);
	return ret;
}

static int send_all(struct rdmanode *channel, uint32_t count)
{
	struct flow flow = new_flow();
	int err = 0;

	while (!err && flow.number < count)
		err = never_hangs(rdmanode_send(channel, &message, make_message(&flow), PATIENCE));
	return err ?: rdmanode_shutdown(channel, 0);
}

/* Only the whole flow may end in the peer's shutdown. */
static int receive_all(struct rdmanode *channel, uint32_t count)
{
	struct flow flow = {};
	ssize_t len;

	while ((len = never_hangs(rdmanode_recv(channel, &copy, sizeof(copy), PATIENCE))) >= 0)
		check_message(&flow, len);
	if (len != -ESHUTDOWN)
		return len;
	EQUAL(flow.number, count);
	return 0;
}

/* A server or a listener keeps its connections' device open, which holds up its removal. */
static int close_on_error(struct rdmanode **host, int err)
{
	if (err) {
		rdmanode_close(*host);
		*host = NULL;
	}
	return err;
}

static int take_channel(struct rdmanode **channel, const struct worker *worker)
{
	if (!server)
		OK(rdmanode_serve(&server, worker->name, WITH(.flags = RDMANODE_TAKE_DIRECT)));
	return rdmanode_take(channel, server, WITH(), GIVE_UP_MS) ?:
		       rdmanode_accept(*channel, NULL, 0, 0);
}

int serve_channel(const struct worker *worker)
{
	struct rdmanode *channel = NULL;
	int err = take_channel(&channel, worker);
	uint32_t count;

	memcpy(&count, result.data, sizeof(count));
	err = err ?: receive_all(channel, count) ?: send_all(channel, count);
	rdmanode_close(channel);
	return err;
}

int open_channel(const struct worker *worker)
{
	uint32_t count = random() % 300, least_window = random() % 2;
	struct rdmanode *channel = NULL;
	int err;

	err = rdmanode_open(&channel, worker->local ? self : peer, worker->name,
			    WITH(.data = &count, .data_len = sizeof(count), .window = least_window),
			    GIVE_UP_MS);
	err = err ?: send_all(channel, count) ?: receive_all(channel, count);
	rdmanode_close(channel);
	/* The memory link is so fast that it would take all of the processor. */
	if (worker->local)
		usleep(200000);
	return err;
}

/* Accepts with a range of memory, and holds it until the peer has finished. */
static int lend_memory(struct rdmanode *from)
{
	struct rdmanode_region *region = NULL;
	struct rdmanode *connection = NULL;
	char range[RDMANODE_REMOTE_SIZE];
	struct rdmanode_event event = {};
	int err = rdmanode_take(&connection, from, WITH(), GIVE_UP_MS);

	if (!err)
		err = rdmanode_register(&region, rdmanode_pd(connection), &copy, sizeof(copy),
					RDMANODE_REMOTE_WRITE | RDMANODE_REMOTE_READ);
	if (!err) {
		rdmanode_remote_encode(range, rdmanode_remote(region));
		err = rdmanode_accept(connection, range, sizeof(range), GIVE_UP_MS);
	}
	err = err ?: rdmanode_next(connection, &event, &message, sizeof(message), 2 * GIVE_UP_MS);
	rdmanode_close(region);
	rdmanode_close(connection);
	return err ?: event.error == -ENOTCONN ? 0 : event.error;
}

/* WRITEs each message to that range, and READs it back. */
static int borrow_memory(struct rdmanode *connection)
{
	struct rdmanode_region *out = NULL, *in = NULL;
	struct flow sent = new_flow(), checked = {};
	struct ibv_pd *pd = rdmanode_pd(connection);
	struct rdmanode_remote range;
	int err;

	OK(rdmanode_remote_decode(&range, result.data, result.len));
	err = rdmanode_register(&out, pd, &message, sizeof(message), 0);
	err = err ?: rdmanode_register(&in, pd, &copy, sizeof(copy), 0);
	while (!err && sent.number < TRANSFERS) {
		size_t len = make_message(&sent);

		err = rdmanode_rdma_write(connection, range, out, &message, len, 0, GIVE_UP_MS);
		err = err ?: rdmanode_rdma_read(connection, range, in, &copy, len, GIVE_UP_MS);
		if (!err)
			check_message(&checked, len);
	}
	err = err ?: rdmanode_shutdown(connection, GIVE_UP_MS);
	rdmanode_close(in);
	rdmanode_close(out);
	return err;
}

int serve_direct(const struct worker *worker)
{
	struct rdmanode *channel = NULL;
	int err = close_on_error(&server, take_channel(&channel, worker) ?: lend_memory(channel));

	rdmanode_close(channel);
	return err;
}

int open_direct(const struct worker *worker)
{
	struct rdmanode *channel = NULL, *connection = NULL;
	int err = rdmanode_open(&channel, peer, worker->name, WITH(), GIVE_UP_MS);

	err = err ?: rdmanode_connect_direct(&connection, channel, WITH(), GIVE_UP_MS);
	err = err ?: borrow_memory(connection);
	rdmanode_close(connection);
	rdmanode_close(channel);
	return err;
}

int take_connection(const struct worker *worker)
{
	static struct rdmanode *listener;
	int err = listener ? 0 : rdmanode_listen(&listener, text(":%d", PORT), WITH());

	return close_on_error(&listener, err ?: lend_memory(listener));
}

int make_connection(const struct worker *worker)
{
	struct rdmanode *connection = NULL;
	int err = rdmanode_connect(&connection, text("[%s]:%d", peer, PORT), WITH(), GIVE_UP_MS);

	err = err ?: borrow_memory(connection);
	rdmanode_close(connection);
	return err;
}

static int trade_with_all(struct rdmanode *mesh, struct flow *out, struct flow *in)
{
	for (uint32_t rank = 0; rank < RANKS; rank++) {
		int err =
			rdmanode_send_to(mesh, rank, &message, make_message(&out[rank]), PATIENCE);

		if (never_hangs(err))
			return err;
	}
	for (uint32_t rank = 0; rank < RANKS; rank++) {
		ssize_t len = rdmanode_recv_from(mesh, &rank, &copy, sizeof(copy), PATIENCE);

		if (never_hangs(len) < 0)
			return len;
		check_message(&in[rank], len);
	}
	return never_hangs(rdmanode_barrier(mesh, PATIENCE));
}

int run_rank(const struct worker *worker)
{
	struct rdmanode_job job = { worker->name, host_a, worker->rank + !at_a, RANKS, 0, "x", 1 };
	struct flow out[RANKS], in[RANKS] = {};
	struct rdmanode *mesh = NULL;
	int err = rdmanode_join(&mesh, &job, WITH(), JOIN_MS);

	for (uint32_t rank = 0; rank < RANKS; rank++)
		out[rank] = new_flow();
	for (int round = 0; !err && round < MESH_ROUNDS; round++)
		err = trade_with_all(mesh, out, in);
	err = err ?: rdmanode_leave(mesh);
	rdmanode_close(mesh);
	return err;
}

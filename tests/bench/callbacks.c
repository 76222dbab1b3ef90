// SPDX-License-Identifier: MIT
/* Our channels, with both sides on the library's loop. */
#include "bench.h"

static const struct work *job;
static struct rdmanode_loop *loop;
static struct rdmanode *channels[MAX_SET_UPS];
static int open_channels, finished;
static uint32_t number;
static bool last;

static void connected(struct rdmanode *channel, const struct rdmanode_event *event)
{
	rdmanode_set_user(channel, open_channels);
	channels[open_channels++] = channel;
}

static void run_until(const int *count, int wanted)
{
	while (*count < wanted)
		CHECK(rdmanode_loop_run(loop, RDMANODE_FOREVER) > 0);
}

static void set_up(const struct work *work, const struct rdmanode_handlers *handlers,
		   const int *opened, int count)
{
	struct rdmanode *object;

	job = work;
	OK(rdmanode_loop(&loop, work->interface == EPOLL ? RDMANODE_LOOP_EPOLL : 0));
	if (!at_a)
		OK(rdmanode_serve(&object, "bench", WITH()) ?:
			   rdmanode_watch(loop, object, handlers, NULL));
	meet();
	for (int i = 0; at_a && i < count; i++) {
		OK(rdmanode_open(&object, peer, "bench", WITH(.flags = RDMANODE_NONBLOCK),
				 PATIENCE));
		OK(rdmanode_watch(loop, object, handlers, NULL));
	}
	run_until(opened, count);
	meet();
	start_clock();
}

static struct rdmanode *node;

static void open_next(const struct rdmanode_handlers *handlers)
{
	static char request[RDMANODE_MAX_DATA];
	struct rdmanode *channel;

	stamp(request, job->size, number, false);
	OK(rdmanode_open(&channel, peer, "bench",
			 WITH(.flags = RDMANODE_NONBLOCK | (job->window > 1 ? RDMANODE_MORE : 0),
			      .node = node, .user = number++, .data = request,
			      .data_len = job->size),
			 PATIENCE));
	OK(rdmanode_watch(loop, channel, handlers, NULL));
}

static void answer(struct rdmanode *channel, const struct rdmanode_event *request)
{
	OK(rdmanode_accept(channel, request->data, request->len, 0));
}

static void answered(struct rdmanode *channel, const struct rdmanode_event *event)
{
	if (at_a && finished++)
		check_stamp(event->data, job->size, event->user);
	finished += !at_a;
}

/* The first open warms the trunk. Half a window at a time then keeps both hosts busy. */
double loop_open(const struct work *work)
{
	static const struct rdmanode_handlers handlers = { .request = answer,
							   .connected = answered };
	int total = set_ups(work), step = (work->window + 1) / 2;

	OK(rdmanode_node(&node));
	set_up(work, &handlers, &finished, 1);
	while (at_a && (int)number < total) {
		run_until(&finished, 1 + number + step - work->window);
		for (int i = 0; i < step; i++)
			open_next(&handlers);
		if (step > 1)
			OK(rdmanode_flush(node));
	}
	run_until(&finished, 1 + total);
	return stop_clock(total);
}

static void send_batches(struct rdmanode *channel)
{
	static struct rdmanode_message batch[BATCH_MESSAGES];
	static char payloads[MAX_SIZE];
	static int unsent;

	for (int took = 0; took >= 0; unsent -= took > 0 ? took : 0) {
		finished = last && !unsent;
		if (finished)
			return;
		last = last || (!unsent && has_run(RUN_US));
		for (int i = unsent ? BATCH_MESSAGES : 0; i < BATCH_MESSAGES; i++, unsent++) {
			batch[i] = (struct rdmanode_message){ .data = payloads + i * job->size,
							      .len = job->size };
			stamp(payloads + i * job->size, job->size, number++,
			      last && i == BATCH_MESSAGES - 1);
		}
		took = rdmanode_send_batch(channel, batch + BATCH_MESSAGES - unsent, unsent, 0);
		CHECK(took > 0 || took == -EAGAIN);
	}
}

static int check_message(struct rdmanode *channel, const struct rdmanode_event *message)
{
	CHECK(message->len == job->size);
	finished = check_stamp(message->data, message->len, number++);
	return 0;
}

double loop_rate(const struct work *work)
{
	static const struct rdmanode_handlers handlers = { .connected = connected,
							   .message = check_message,
							   .writable = send_batches };

	set_up(work, &handlers, &open_channels, 1);
	if (at_a)
		send_batches(channels[0]);
	run_until(&finished, 1);
	meet();
	return 1e6 / stop_clock(number);
}

static void ask(struct rdmanode *channel)
{
	static char payload[MAX_SIZE];

	last = last || (!(number % 64) && has_run(RUN_US));
	stamp(payload, job->size, rdmanode_user(channel), last);
	OK(rdmanode_send(channel, payload, job->size, 0));
}

static int take_turn(struct rdmanode *channel, const struct rdmanode_event *message)
{
	bool was_last = at_a ? check_stamp(message->data, job->size, message->user) :
			       is_last(message->data);

	finished += was_last;
	number++;
	if (!at_a)
		OK(rdmanode_send(channel, message->data, message->len, 0));
	else if (!was_last)
		ask(channel);
	return 0;
}

/* Each client keeps one request under way. */
double loop_fan_in(const struct work *work)
{
	static const struct rdmanode_handlers handlers = { .connected = connected,
							   .message = take_turn };

	set_up(work, &handlers, &open_channels, work->window);
	for (int i = 0; at_a && i < work->window; i++)
		ask(channels[i]);
	run_until(&finished, work->window);
	return 1e6 / stop_clock(number);
}

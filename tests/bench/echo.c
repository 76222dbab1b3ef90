// SPDX-License-Identifier: MIT
#include <poll.h>

#include "echo.h"

#define SIGNAL_EVERY 8

struct ibv_cq *echo_cq;

static struct echo echoes[MAX_SET_UPS + 1];
static int nr_echoes;
static size_t payload_size;
static struct ibv_comp_channel *completions;
static struct ibv_mr *mr;

void echo_set_up(struct ibv_pd *pd, int count, size_t size)
{
	void *memory = calloc(2 * count, size);

	payload_size = size;
	completions = ibv_create_comp_channel(pd->context);
	CHECK(memory && completions);
	echo_cq = ibv_create_cq(pd->context, count > 1 ? 2 * MAX_SET_UPS : 2 * ECHO_DEPTH, NULL,
				completions, 0);
	mr = ibv_reg_mr(pd, memory, 2 * count * size, IBV_ACCESS_LOCAL_WRITE);
	CHECK(echo_cq && mr);
	OK(ibv_req_notify_cq(echo_cq, 0));
}

static void post_receive(struct echo *echo)
{
	struct ibv_sge sge = { (uintptr_t)echo->in, payload_size, mr->lkey };
	struct ibv_recv_wr *bad, wr = { .wr_id = (uintptr_t)echo, .sg_list = &sge, .num_sge = 1 };

	OK(ibv_post_recv(echo->qp, &wr, &bad));
}

static void post_send(struct echo *echo, const void *from)
{
	struct ibv_sge sge = { (uintptr_t)from, payload_size, mr->lkey };
	struct ibv_send_wr *bad, wr = {
		.sg_list = &sge,
		.num_sge = 1,
		.opcode = IBV_WR_SEND,
		.send_flags = ++echo->sends % SIGNAL_EVERY ? 0 : IBV_SEND_SIGNALED,
	};

	OK(ibv_post_send(echo->qp, &wr, &bad));
}

struct echo *echo_add(struct ibv_qp *qp)
{
	struct echo *echo = &echoes[nr_echoes];

	echo->qp = qp;
	echo->number = nr_echoes++;
	echo->in = (char *)mr->addr + 2 * echo->number * payload_size;
	echo->out = echo->in + payload_size;
	post_receive(echo);
	return echo;
}

void echo_ask(struct echo *echo)
{
	stamp(echo->out, payload_size, echo->number, false);
	post_send(echo, echo->out);
}

static void await_completion(void)
{
	void *context;

	OK(ibv_get_cq_event(completions, &echo_cq, &context));
	ibv_ack_cq_events(echo_cq, 1);
	OK(ibv_req_notify_cq(echo_cq, 0));
}

static struct echo *next_arrival(void)
{
	struct ibv_wc wc;

	while (ibv_poll_cq(echo_cq, 1, &wc) > 0) {
		OK(wc.status);
		if (wc.opcode == IBV_WC_RECV)
			return (struct echo *)(uintptr_t)wc.wr_id;
	}
	return NULL;
}

static struct echo *await_arrival(void)
{
	struct echo *echo;

	while (!(echo = next_arrival()))
		await_completion();
	return echo;
}

static void take_turn(struct echo *echo)
{
	if (at_a)
		check_stamp(echo->in, payload_size, echo->number);
	else
		post_send(echo, echo->in);
}

void echo_finish(int count)
{
	while (count--)
		take_turn(await_arrival());
}

bool echo_advance(int fd, int *done)
{
	struct pollfd fds[] = { { completions->fd, POLLIN, 0 }, { fd, POLLIN, 0 } };
	struct echo *echo;

	CHECK(poll(fds, 2, -1) > 0);
	if (fds[0].revents)
		await_completion();
	for (; fds[0].revents && (echo = next_arrival()); ++*done)
		take_turn(echo);
	return fds[1].revents;
}

/* A request says whether it is its QP's last. */
double echo_fan_in(void)
{
	double answers = 0;
	bool last = false;

	meet();
	start_clock();
	for (int i = 0; at_a && i < nr_echoes; i++)
		echo_ask(&echoes[i]);
	for (int left = nr_echoes; left; answers++) {
		struct echo *echo = await_arrival();

		if (check_stamp(echo->in, payload_size, echo->number)) {
			left--;
			if (at_a)
				continue;
		}
		last = last || (!((int)answers % 64) && has_run(RUN_US));
		if (at_a)
			stamp(echo->out, payload_size, echo->number, last);
		post_receive(echo);
		post_send(echo, at_a ? echo->out : echo->in);
	}
	return 1e6 / stop_clock(answers);
}

/* An echo goes out of the buffer that it came into. */
static void send_payload(const void *payload, size_t size)
{
	post_send(echoes, payload == echoes->in ? payload : memcpy(echoes->out, payload, size));
}

static const void *receive_payload(size_t size)
{
	await_arrival();
	post_receive(echoes);
	return echoes->in;
}

const struct pipe echo_pipe = { send_payload, receive_payload };

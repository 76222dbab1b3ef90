// SPDX-License-Identifier: MIT
#include <sys/mman.h>

#include "ranks.h"

#define SIGNAL_EVERY 8

uint32_t rank;
struct ibv_qp *qps[RANKS];
struct ibv_cq *cq;

static struct ibv_comp_channel *completions;
static struct ibv_mr *mr;
static struct {
	uint32_t mine;
	uint32_t theirs[RANKS];
} notes;

/* At a gate, this side's ranks wait for its first process, which keeps step with the other. */
struct gate {
	int done[2];
	int open[2];
	unsigned int arrived;
};

static void pass(struct gate *gate)
{
	char byte = 0;

	if (__atomic_add_fetch(&gate->arrived, 1, __ATOMIC_ACQ_REL) == RANKS / 2)
		EQUAL(write(gate->done[1], &byte, 1), 1);
	close(gate->done[1]);
	OK(read(gate->open[0], &byte, 1));
}

/* If a rank has failed, the pipe ends without the byte. */
static void await_all(struct gate *gate)
{
	char byte;

	close(gate->done[1]);
	EQUAL(read(gate->done[0], &byte, 1), 1);
	meet();
}

static void play(const struct steps *steps, struct gate *gates)
{
	void (*const order[])(void) = { steps->prepare, steps->timed, steps->check };

	/* A process that has started has its pages, and a fresh fork has not. */
	OK(mlockall(MCL_CURRENT));
	for (size_t i = 0; i < ARRAY_SIZE(order); i++)
		close(gates[i].open[1]);
	for (size_t i = 0; i < ARRAY_SIZE(order); i++) {
		if (order[i])
			order[i]();
		pass(&gates[i]);
	}
	exit(EXIT_SUCCESS);
}

double time_ranks(const struct steps *steps, int operations)
{
	struct gate *gates = mmap(NULL, 3 * sizeof(*gates), PROT_READ | PROT_WRITE,
				  MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	double took;

	/* The first call loads the providers, which is part of starting a process. */
	CHECK(ibv_get_device_list(NULL));
	for (int i = 0; i < 3; i++)
		OK(pipe(gates[i].done) || pipe(gates[i].open));
	for (rank = at_a ? 0 : RANKS / 2; rank < (at_a ? RANKS / 2 : RANKS); rank++)
		if (!spawn())
			play(steps, gates);

	await_all(&gates[0]);
	start_clock();
	close(gates[0].open[1]);
	await_all(&gates[1]);
	took = stop_clock(operations);
	close(gates[1].open[1]);
	await_all(&gates[2]);
	return took;
}

void share_verbs(struct ibv_pd *pd)
{
	CHECK(pd);
	completions = ibv_create_comp_channel(pd->context);
	cq = ibv_create_cq(pd->context, 4 * RANKS, NULL, completions, 0);
	mr = ibv_reg_mr(pd, &notes, sizeof(notes), IBV_ACCESS_LOCAL_WRITE);
	CHECK(completions && cq && mr);
	OK(ibv_req_notify_cq(cq, 0));
	notes.mine = rank + 1;
}

struct ibv_qp_init_attr qp_shape(void)
{
	return (struct ibv_qp_init_attr){ .send_cq = cq,
					  .recv_cq = cq,
					  .qp_type = IBV_QPT_RC,
					  .cap = { QP_DEPTH, QP_DEPTH, 1, 1, 0 } };
}

void post_receive_from(uint32_t from)
{
	struct ibv_sge sge = { (uintptr_t)&notes.theirs[from], sizeof(notes.mine), mr->lkey };
	struct ibv_recv_wr *bad, wr = { .wr_id = from, .sg_list = &sge, .num_sge = 1 };

	OK(ibv_post_recv(qps[from], &wr, &bad));
}

void post_send_to(uint32_t to)
{
	static unsigned int sends[RANKS];
	struct ibv_sge sge = { (uintptr_t)&notes.mine, sizeof(notes.mine), mr->lkey };
	struct ibv_send_wr *bad, wr = {
		.sg_list = &sge,
		.num_sge = 1,
		.opcode = IBV_WR_SEND,
		.send_flags = ++sends[to] % SIGNAL_EVERY ? 0 : IBV_SEND_SIGNALED,
	};

	OK(ibv_post_send(qps[to], &wr, &bad));
}

uint32_t await_message(void)
{
	struct ibv_wc wc;
	void *context;

	for (;;) {
		while (ibv_poll_cq(cq, 1, &wc) > 0) {
			OK(wc.status);
			if (wc.opcode != IBV_WC_RECV)
				continue;
			EQUAL(notes.theirs[wc.wr_id], wc.wr_id + 1);
			return wc.wr_id;
		}
		OK(ibv_get_cq_event(completions, &cq, &context));
		ibv_ack_cq_events(cq, 1);
		OK(ibv_req_notify_cq(cq, 0));
	}
}

void post_receives(void)
{
	for (uint32_t i = 1; i < RANKS; i++)
		post_receive_from((rank + i) % RANKS);
}

/* Each QP has its receive. */
void greet_by_qps(void)
{
	for (uint32_t i = 1; i < RANKS; i++)
		post_send_to((rank + i) % RANKS);
	for (uint32_t i = 1; i < RANKS; i++)
		await_message();
}

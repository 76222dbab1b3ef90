/* SPDX-License-Identifier: MIT */
/* A job of one process for each rank, the first half at side a, and the QPs between them. */
#ifndef RANKS_H
#define RANKS_H

#include <infiniband/verbs.h>

#include "bench.h"

#define RANKS 32
#define BARRIERS 50
#define QP_DEPTH 16

/* Each step is optional, and no rank begins one before all have finished the last. */
struct steps {
	void (*prepare)(void);
	void (*timed)(void);
	void (*check)(void);
};

extern uint32_t rank;
extern struct ibv_qp *qps[RANKS];
extern struct ibv_cq *cq;

/* Microseconds for each of the @operations in the timed step. */
double time_ranks(const struct steps *steps, int operations);

/* The one CQ and MR of all a rank's QPs. */
void share_verbs(struct ibv_pd *pd);
struct ibv_qp_init_attr qp_shape(void);
void post_receive_from(uint32_t from);
void post_send_to(uint32_t to);
/* Sleeps until a message is here, checks it, and returns its sender. */
uint32_t await_message(void);
void post_receives(void);
void greet_by_qps(void);

#endif

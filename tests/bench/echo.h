/* SPDX-License-Identifier: MIT */
/* Echoes on many QPs that share one PD, CQ and MR: the same code for us and for librdmacm. */
#ifndef ECHO_H
#define ECHO_H

#include <infiniband/verbs.h>

#include "bench.h"

#define ECHO_DEPTH 16

struct echo {
	struct ibv_qp *qp;
	uint32_t number;
	unsigned int sends;
	char *in, *out;
};

extern struct ibv_cq *echo_cq;

/* For @count QPs, and payloads of @size. */
void echo_set_up(struct ibv_pd *pd, int count, size_t size);
/* Posts its receive. */
struct echo *echo_add(struct ibv_qp *qp);
void echo_ask(struct echo *echo);
/* Sleeps until the CQ or @fd is ready, which it says. Adds the echoes that are done to @done. */
bool echo_advance(int fd, int *done);
/* Sleeps until exactly @count more echoes are done. */
void echo_finish(int count);
/* Each QP keeps one request under way. Returns the answers a second. */
double echo_fan_in(void);
/* On the first QP. */
extern const struct pipe echo_pipe;

#endif

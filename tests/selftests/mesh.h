/* SPDX-License-Identifier: MIT */
/* Meshes for tests. Even ranks run at side a, which has the root, and odd ones at side b. */
#ifndef MESH_H
#define MESH_H

#include "harness.h"

#define JOB(...) ((struct rdmanode_job){ __VA_ARGS__ })

/* This side's ranks, for one process that plays them all. */
#define FIRST_RANK (at_a ? 0U : 1U)

/* What join() adds to its options. */
extern struct rdmanode_options join_options;

/* Fills in the job's name, root and secret, where they are missing. */
int join(struct rdmanode **mesh, struct rdmanode_job job, int timeout_ms);
/* Two ranks, one at each side. */
struct rdmanode *mesh_by_endpoints(void);
void greet_all(struct rdmanode *mesh, uint32_t rank, uint32_t size);

/* Runs each of this side's ranks in a process of its own, and waits for them. */
void run_ranks(uint32_t size, void (*body)(uint32_t rank, uint32_t size));

/* Starts this side's ranks without blocking, but for @absent. The other entries are NULL. */
struct rdmanode **start_ranks(uint32_t size, uint32_t absent);
/* The same, once all have joined. */
struct rdmanode **join_ranks(uint32_t size, uint32_t absent);
/* These skip entries that are NULL. */
void await_ranks(struct rdmanode **meshes, uint32_t size);
void barrier_of(struct rdmanode **meshes, uint32_t size);
void leave_all(struct rdmanode **meshes, uint32_t size);

/* The result must name @rank. */
void expect_blame(int got, int err, uint32_t rank);
/* Whether to run the tests that would take minutes on a slower kernel. */
bool at_full_size(void);

#endif

/* SPDX-License-Identifier: MIT */
/* Meshes for tests. Even ranks run at side a, which has the root, and odd ones at side b. */
#ifndef MESH_H
#define MESH_H

#include "harness.h"

#define JOB(...) ((struct rdmanode_job){ __VA_ARGS__ })

/* Fills in the job's name, root and secret, where they are missing. */
int join(struct rdmanode **mesh, struct rdmanode_job job, int timeout_ms);
/* Two ranks, one at each side. */
struct rdmanode *mesh_by_endpoints(void);
void greet_all(struct rdmanode *mesh, uint32_t rank, uint32_t size);

/* Runs each of this side's ranks in a process of its own, and waits for them. */
void run_ranks(uint32_t size, void (*body)(uint32_t rank, uint32_t size));

#endif

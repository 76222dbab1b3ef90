// SPDX-License-Identifier: MIT
/*
 * A ring allreduce over QPs, with every sum checked. Start it under torchrun, mpiexec or srun:
 *
 *   mpiexec -n 8 allreduce
 */
#include <rdmanode.h>
#include <stdio.h>
#include <stdlib.h>

#define CHUNK 512
#define TIMEOUT_MS 60000

struct chunk {
	uint64_t values[CHUNK];
};

struct ring {
	struct rdmanode *links[2]; /* from the previous rank, and to the next */
	struct rdmanode_region *region;
	struct chunk *chunks; /* one for each rank, and one more to receive into */
	uint32_t rank;
	uint32_t size;
};

static uint64_t input(uint64_t rank, uint64_t index)
{
	return (rank + 1) * (index + 1);
}

/* Sends one chunk to the next rank while it receives one from the previous. */
static int shift(struct ring *ring, uint32_t out, uint32_t in)
{
	struct rdmanode_buffer buffers[] = {
		{ ring->region, &ring->chunks[in], sizeof(struct chunk) },
		{ ring->region, &ring->chunks[out], sizeof(struct chunk) },
	};
	struct rdmanode_work work[] = {
		{ .op = RDMANODE_RECV, .buffers = &buffers[0], .count = 1 },
		{ .op = RDMANODE_SEND, .buffers = &buffers[1], .count = 1 },
	};
	struct rdmanode_completion done[2];

	return rdmanode_run_all(ring->links, work, done, 2, TIMEOUT_MS);
}

/* Each chunk goes round once to be summed, and once more to be copied. */
static int allreduce(struct ring *ring)
{
	uint32_t size = ring->size, out = ring->rank;
	int err = 0;

	for (uint32_t step = 0; step < 2 * (size - 1) && !err; step++) {
		uint32_t in = (out + size - 1) % size;

		err = shift(ring, out, step < size - 1 ? size : in);
		for (int i = 0; step < size - 1 && i < CHUNK; i++)
			ring->chunks[in].values[i] += ring->chunks[size].values[i];
		out = in;
	}
	return err;
}

/* In a ring of two, each rank names the other twice, and the nth connections pair up. */
static int connect_ring(struct ring *ring, struct rdmanode *mesh, struct rdmanode_options *options)
{
	uint32_t neighbours[] = { (ring->rank + ring->size - 1) % ring->size,
				  (ring->rank + 1) % ring->size };
	struct rdmanode *made[2];
	int err = rdmanode_mesh_connect(made, mesh, neighbours, 2, options, TIMEOUT_MS);
	int swap = ring->size == 2 && ring->rank;

	ring->links[0] = made[swap];
	ring->links[1] = made[!swap];
	return err;
}

static uint64_t count_wrong(const struct ring *ring)
{
	uint64_t wrong = 0, ranks = (uint64_t)ring->size * (ring->size + 1) / 2;

	for (uint64_t i = 0; i < (uint64_t)ring->size * CHUNK; i++)
		wrong += ring->chunks[i / CHUNK].values[i % CHUNK] != ranks * (i + 1);
	return wrong;
}

static int run(struct ring *ring, struct rdmanode *mesh, struct rdmanode_options *options)
{
	size_t len = (ring->size + 1) * sizeof(struct chunk);
	int err = connect_ring(ring, mesh, options);

	for (uint64_t i = 0; i < (uint64_t)ring->size * CHUNK; i++)
		ring->chunks[i / CHUNK].values[i % CHUNK] = input(ring->rank, i);
	err = err ?: rdmanode_register(&ring->region, rdmanode_pd(mesh), ring->chunks, len, 0);
	err = err ?: allreduce(ring);
	/* Leaving ends the connections, so wait until the neighbours are done with them. */
	err = err ?: rdmanode_barrier(mesh, TIMEOUT_MS);
	return err ?: rdmanode_leave(mesh);
}

int main(void)
{
	struct rdmanode_result result;
	struct rdmanode_options options = { .flags = RDMANODE_LAZY, .result = &result };
	struct ring ring = {};
	struct rdmanode *mesh;
	uint64_t wrong = 0;
	int err = rdmanode_join(&mesh, NULL, &options, TIMEOUT_MS);

	if (!err) {
		ring.rank = rdmanode_rank(mesh);
		ring.size = rdmanode_size(mesh);
		ring.chunks = calloc(ring.size + 1, sizeof(struct chunk));
		if (!ring.chunks)
			abort();
		err = run(&ring, mesh, &options);
		wrong = count_wrong(&ring);
	}
	if (err)
		fprintf(stderr, "allreduce: %s\n",
			result.text[0] ? result.text : rdmanode_explain(mesh, err, &result));
	else
		printf("rank %u: %u sums, %llu wrong\n", ring.rank, ring.size * CHUNK,
		       (unsigned long long)wrong);

	rdmanode_close(ring.links[0]);
	rdmanode_close(ring.links[1]);
	rdmanode_close(ring.region);
	rdmanode_close(mesh);
	free(ring.chunks);
	return err || wrong;
}

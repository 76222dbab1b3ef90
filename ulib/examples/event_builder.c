// SPDX-License-Identifier: MIT
/*
 * An event builder that outlives a killed rank. Every rank reads out a fragment of each event, and
 * the ranks take turns to put one together. When a rank dies, the others make a sub-mesh without
 * it, and carry on. Start it under a launcher that lets them:
 *
 *   srun --kill-on-bad-exit=0 -n 8 event_builder EVENTS [VICTIM]
 *
 * The rank VICTIM kills itself halfway.
 */
#include <errno.h>
#include <rdmanode.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#define TIMEOUT_MS 60000

struct fragment {
	uint32_t event;
	uint32_t source;
	uint32_t reading;
};

struct builder {
	struct rdmanode *mesh;
	uint32_t source; /* its first rank, as ranks change with each sub-mesh */
	uint32_t next; /* every event before this one has been built */
	uint32_t built; /* by this rank */
};

static uint32_t read_out(uint32_t event, uint32_t source)
{
	return event * 1000003 + source;
}

static int build(struct builder *builder, uint32_t event)
{
	struct fragment fragment;

	for (uint32_t rank = 0; rank < rdmanode_size(builder->mesh); rank++) {
		uint32_t from = rank;
		ssize_t len = rdmanode_recv_from(builder->mesh, &from, &fragment, sizeof(fragment),
						 TIMEOUT_MS);

		if (len < 0)
			return (int)len;
		if (len != sizeof(fragment) || fragment.event != event ||
		    fragment.reading != read_out(event, fragment.source))
			return -EBADMSG;
	}
	return 0;
}

/* One event for each rank. The barrier commits them: until it passes, all may be done again. */
static int run_round(struct builder *builder, uint32_t events)
{
	uint32_t rank = rdmanode_rank(builder->mesh), size = rdmanode_size(builder->mesh);
	uint32_t count = events - builder->next < size ? events - builder->next : size;
	int err = 0;

	for (uint32_t to = 0; to < count && !err; to++) {
		uint32_t event = builder->next + to;
		struct fragment fragment = { event, builder->source,
					     read_out(event, builder->source) };

		err = rdmanode_send_to(builder->mesh, to, &fragment, sizeof(fragment), TIMEOUT_MS);
	}
	if (!err && rank < count)
		err = build(builder, builder->next + rank);
	err = err ?: rdmanode_barrier(builder->mesh, TIMEOUT_MS);
	if (!err) {
		builder->next += count;
		builder->built += rank < count;
	}
	return err;
}

/* The failure may have come in mid-barrier, so the survivors agree on how far the slowest is. */
static int agree_on_next(struct builder *builder, uint32_t *all)
{
	int err = rdmanode_allgather(builder->mesh, &builder->next, sizeof(*all), all, TIMEOUT_MS);

	for (uint32_t rank = 0; !err && rank < rdmanode_size(builder->mesh); rank++)
		if (all[rank] < builder->next)
			builder->next = all[rank];
	return err;
}

static int go_on_without(struct builder *builder, uint32_t dead)
{
	uint32_t count = rdmanode_size(builder->mesh) - 1;
	uint32_t *ranks = calloc(count + 1, sizeof(*ranks));
	struct rdmanode *survivors;
	int err;

	if (!ranks)
		return -ENOMEM;
	for (uint32_t i = 0; i < count; i++)
		ranks[i] = i < dead ? i : i + 1;
	err = rdmanode_submesh(&survivors, builder->mesh, ranks, count, NULL, TIMEOUT_MS);
	if (!err) {
		rdmanode_close(builder->mesh);
		builder->mesh = survivors;
		err = agree_on_next(builder, ranks);
	}
	free(ranks);
	return err;
}

int main(int argc, char **argv)
{
	struct rdmanode_result result;
	struct rdmanode_options options = { .result = &result };
	uint32_t events = argc > 1 ? strtoul(argv[1], NULL, 10) : 0;
	uint32_t victim = argc > 2 ? strtoul(argv[2], NULL, 10) : RDMANODE_NO_RANK;
	struct builder builder = {};
	int err = 0;

	if (!events || argc > 3) {
		fputs("usage: event_builder EVENTS [VICTIM]\n", stderr);
		return 2;
	}
	if (rdmanode_join(&builder.mesh, NULL, &options, TIMEOUT_MS)) {
		fprintf(stderr, "event_builder: %s\n", result.text);
		return 1;
	}
	builder.source = rdmanode_rank(builder.mesh);

	while (!err && builder.next < events) {
		if (builder.source == victim && builder.next >= events / 2)
			raise(SIGKILL);
		err = run_round(&builder, events);
		if (err != -ECONNRESET)
			continue;
		printf("source %u: %s\n", builder.source,
		       rdmanode_explain(builder.mesh, err, &result));
		err = go_on_without(&builder, result.status.rank);
	}
	err = err ?: rdmanode_leave(builder.mesh);
	if (err)
		fprintf(stderr, "event_builder: %s\n",
			rdmanode_explain(builder.mesh, err, &result));
	else
		printf("source %u: built %u of %u events, and ended with %u ranks\n",
		       builder.source, builder.built, events, rdmanode_size(builder.mesh));
	rdmanode_close(builder.mesh);
	return err != 0;
}

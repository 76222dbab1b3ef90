// SPDX-License-Identifier: MIT
/*
 * Races on one descriptor, in each of its states. Each pair of the calls that would change that
 * state gets a fresh descriptor, and meanwhile all other calls are made on it too. Every call is
 * made by two threads: one as a plain system call, and one through a ring.
 */
#include <pthread.h>

#include "scenes.h"

#define MAX_CALLS 64
#define PARTS_OF_A_RACE 3

struct racer {
	pthread_t thread;
	struct io_uring ring;
	uint64_t picked; /* a bit for each call that it makes */
	struct call calls[MAX_CALLS];
};

static struct racer racers[2 * PARTS_OF_A_RACE];
static pthread_barrier_t gate;
static struct stage stage;
static unsigned int successes[MAX_CALLS];

static bool succeeds(struct call *call, struct io_uring *ring)
{
	int ret = make_call(&stage, call, ring);

	if (ret == -EFAULT || ret == -ENOMEM || ret == -EPROTO)
		stop(EXIT_FAILURE, text("%s: %s gave %s", result.text, call->name, strerror(-ret)));
	if (gave_descriptor(call, ret))
		OK(close(ret));
	return ret >= 0;
}

static void *run_racer(void *context)
{
	struct racer *racer = context;
	struct io_uring *ring = (racer - racers) % 2 ? &racer->ring : NULL;

	for (;;) {
		pthread_barrier_wait(&gate);
		for (size_t i = 0; i < MAX_CALLS; i++)
			if (racer->picked >> i & 1 && succeeds(&racer->calls[i], ring))
				__atomic_add_fetch(&successes[i], 1, __ATOMIC_RELAXED);
		pthread_barrier_wait(&gate);
	}
	return NULL;
}

static void race(const struct plot *plot, size_t index, const uint64_t picked[PARTS_OF_A_RACE])
{
	enum actor actor = subject_of(&plot->steps[index]);
	struct call call;

	set_scene(&stage, plot, index + 1);
	for (size_t r = 0; r < ARRAY_SIZE(racers); r++) {
		racers[r].picked = picked[r / 2];
		for (size_t i = 0; i < MAX_CALLS; i++)
			if (racers[r].picked >> i & 1)
				nth_call(&racers[r].calls[i], &stage, actor, i);
	}
	memset(successes, 0, sizeof(successes));
	pthread_barrier_wait(&gate);
	pthread_barrier_wait(&gate);

	for (size_t i = 0; nth_call(&call, &stage, actor, i); i++)
		if (call.traits & ONCE && successes[i] > 1)
			stop(EXIT_FAILURE, text("%s: %s succeeded twice", result.text, call.name));
	close_stage(&stage);
}

/* Gives those that change this state, and sets the bits of the others in @rest. */
static uint64_t sort_calls(const struct plot *plot, size_t index, uint64_t *rest)
{
	enum actor actor = subject_of(&plot->steps[index]);
	uint64_t changing = 0;
	struct call call;

	set_scene(&stage, plot, index + 1);
	for (size_t i = 0; nth_call(&call, &stage, actor, i); i++) {
		if (call.traits & PASSIVE || !succeeds(&call, NULL)) {
			*rest |= 1ULL << i;
			continue;
		}
		changing |= 1ULL << i;
		close_stage(&stage);
		set_scene(&stage, plot, index + 1);
	}
	close_stage(&stage);
	return changing;
}

static void race_every_pair(const struct plot *plot, size_t index)
{
	uint64_t rest = 0, changing = sort_calls(plot, index, &rest);

	for (uint64_t first = 1; first; first <<= 1)
		for (uint64_t second = first << 1; second; second <<= 1)
			if (changing & first && changing & second)
				race(plot, index, (uint64_t[]){ first, second, rest });
}

TEST(race_of_any_two_operations_in_any_state_does_no_harm, DEVICE)
{
	struct rdmanode *server;

	/* It keeps the trunk port open, which is the dearest part of a scene. */
	OK(rdmanode_serve(&server, text("race-%d", at_a), WITH()));
	OK(pthread_barrier_init(&gate, NULL, ARRAY_SIZE(racers) + 1));
	for (struct racer *racer = racers; racer < racers + ARRAY_SIZE(racers); racer++) {
		if (io_uring_queue_init(2, &racer->ring, 0))
			skip("io_uring is forbidden here");
		OK(pthread_create(&racer->thread, NULL, run_racer, racer));
	}
	at_every_step(race_every_pair, true);
}

/* SPDX-License-Identifier: MIT */
/* The soak: checked traffic between the guests, while both do each other harm. */
#ifndef SOAK_H
#define SOAK_H

#include "../common/sides.h"

/* One end of one kind of traffic. Its process runs sessions until it is killed. */
struct worker {
	const char *name;
	/* Gives 0, or the error that a fault caused. It stops the run for anything worse. */
	int (*session)(const struct worker *worker);
	bool local; /* both ends are on this host */
	unsigned int rank; /* at side a; side b has the next */
};

/* Shared by all of a side's processes. */
struct tally {
	unsigned long messages;
	unsigned long bytes;
	unsigned long clean;
	unsigned long broken;
};

extern struct tally *tally;

#define COUNT(counter, amount) __atomic_add_fetch(&(counter), amount, __ATOMIC_RELAXED)

/* traffic.c */
int serve_channel(const struct worker *worker);
int open_channel(const struct worker *worker);
int serve_direct(const struct worker *worker);
int open_direct(const struct worker *worker);
int take_connection(const struct worker *worker);
int make_connection(const struct worker *worker);
int run_rank(const struct worker *worker);

#endif

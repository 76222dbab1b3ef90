/* SPDX-License-Identifier: MIT */
/*
 * Descriptors in every state, on one host and with no library in between. A plot takes two
 * parties through an object's life; to stop after some step is to have that state.
 */
#ifndef STAGE_H
#define STAGE_H

#include <liburing.h>

#include "sides.h"

/* The first two are one party, and the rest are the other. */
enum actor {
	ASKER,
	ASKERS_CHILD,
	HOST,
	TAKER,
	TAKERS_CHILD,
	ACTORS,
};

/* What can be done to a descriptor, beside the commands, which go by their numbers. */
enum {
	DO_READ = 1,
	DO_WRITE,
	DO_WRITE_MANY,
	DO_LONG_WRITE,
	DO_POLL,
	DO_CLOSE,
	DO_CLOSE_OTHERS,
};

struct stage {
	int fds[ACTORS];
	struct rdmanode_name name;
	struct rdmanode_addr host; /* of the server or the root */
	struct rdmanode_addr listening;
	struct rdmanode_endpoint endpoints[2];
	bool connects; /* an accept names a QP */
	bool bound; /* each party would notice the other's death */
};

/* An operation with good arguments. */
struct call {
	const char *name;
	unsigned int number;
	enum {
		PASSIVE = 1 << 0, /* it changes no state */
		ONCE = 1 << 1, /* it can succeed only once on a descriptor */
		GIVES = 1 << 2, /* it returns a descriptor */
	} traits;
	enum actor actor;
	union {
		uint8_t bytes[512];
		uint32_t flags;
		struct rdmanode_record head;
		struct rdmanode_cmd_query query;
		struct rdmanode_cmd_wait wait;
		struct rdmanode_cmd_listen listen;
		struct rdmanode_cmd_endpoint endpoint;
	} args;
};

struct step {
	enum actor actor;
	unsigned int call; /* or 0, to wait for @event, which stays queued */
	enum rdmanode_record_type event;
	uint32_t flags; /* of the command, beside its usual ones */
	enum actor gives; /* who gets the descriptor that the call returns */
	enum {
		MEETS = 1,
		PARTS,
	} bond;
};

struct plot {
	const char *name;
	const struct step *steps;
	size_t count;
	size_t first_new; /* the states before this step are in another plot too */
	bool opens_port; /* it stands for all in failing to open the trunk port, which is slow */
	bool connects; /* it needs a device that takes the number of a QP that does not exist */
};

/* calls.c. Pointers in the arguments point to the scratch memory, which a faulting page ends. */
#define SCRATCH_SIZE 16384
void *scratch(void);
bool nth_call(struct call *call, const struct stage *stage, enum actor actor, size_t index);
struct call call_of(const struct stage *stage, const struct step *step);
/* Gives a negative errno, or what the system call did. With no @ring it is the plain call. */
int make_call(const struct stage *stage, struct call *call, struct io_uring *ring);
bool gave_descriptor(const struct call *call, int ret);

/* plots.c */
extern const struct plot plots[];
extern const size_t nr_plots;

/* stage.c */
struct rdmanode_addr parse_address(const char *ip);
int blank_descriptor(void);
void open_stage(struct stage *stage, const struct plot *plot);
void close_stage(struct stage *stage);
struct rdmanode_cmd_status status_of(int fd);
int play_call(struct stage *stage, const struct step *step, struct call *call);
/* Stops at the first error, or when anyone has failed. To wait for good fails the test. */
int play(struct stage *stage, const struct step *steps, size_t count);
/* Whose state the step has changed. */
enum actor subject_of(const struct step *step);

#endif

// SPDX-License-Identifier: MIT
/* The lives of the objects, step by step. Between them they use every command. */
#include "stage.h"

#define RUN(who, command, ...)                                            \
	{                                                                 \
		.actor = who, .call = RDMANODE_CMD_##command, __VA_ARGS__ \
	}
#define DO(who, what)                           \
	{                                       \
		.actor = who, .call = DO_##what \
	}
#define AWAIT(who, type, ...)                                       \
	{                                                           \
		.actor = who, .event = RDMANODE_##type, __VA_ARGS__ \
	}

#define STEPS(...) __VA_ARGS__

/* clang-format off */
#define REQUEST_A_CHANNEL \
	STEPS(RUN(HOST, SERVE), \
	      RUN(ASKER, OPEN), \
	      AWAIT(HOST, PENDING, .bond = MEETS), \
	      RUN(HOST, TAKE, .gives = TAKER))

#define OPEN_A_CHANNEL \
	STEPS(REQUEST_A_CHANNEL, \
	      RUN(TAKER, ACCEPT), \
	      AWAIT(ASKER, ESTABLISHED))

#define REQUEST_A_CONNECTION \
	STEPS(RUN(HOST, LISTEN), \
	      RUN(ASKER, RESOLVE), \
	      AWAIT(ASKER, ADDRESSED), \
	      RUN(ASKER, ROUTE), \
	      AWAIT(ASKER, RESOLVED), \
	      RUN(ASKER, CONNECT), \
	      AWAIT(HOST, PENDING, .bond = MEETS), \
	      RUN(HOST, TAKE, .gives = TAKER))

#define JOIN_A_MESH(how) \
	STEPS(RUN(TAKER, JOIN, .flags = (how)), \
	      RUN(ASKER, JOIN, .flags = (how)), \
	      AWAIT(TAKER, ESTABLISHED), \
	      AWAIT(ASKER, ESTABLISHED, .bond = MEETS))

#define USE_A_CONNECTION(asker, taker) \
	STEPS(RUN(taker, ACCEPT), \
	      AWAIT(asker, ACCEPTED), \
	      RUN(asker, READY), \
	      AWAIT(taker, ESTABLISHED), \
	      RUN(asker, SHUTDOWN), \
	      AWAIT(asker, END))

static const struct step blank[] = {
	RUN(ASKER, QUERY),
	RUN(ASKER, STATUS),
	RUN(ASKER, INFO),
	RUN(ASKER, LIMITS),
	RUN(ASKER, LIST),
	RUN(ASKER, FLUSH),
	RUN(ASKER, CLONE, .gives = ASKERS_CHILD),
};

static const struct step channel[] = {
	OPEN_A_CHANNEL,
	DO(ASKER, WRITE),
	DO(ASKER, WRITE_MANY),
	DO(ASKER, LONG_WRITE),
	AWAIT(ASKER, RECEIPT),
	RUN(TAKER, WAIT),
	DO(TAKER, READ),
	RUN(ASKER, SHUTDOWN),
	AWAIT(TAKER, SHUTDOWN),
	RUN(TAKER, SHUTDOWN),
	AWAIT(ASKER, END),
};

static const struct step stream[] = {
	REQUEST_A_CHANNEL,
	RUN(TAKER, TERMS),
	RUN(TAKER, ACCEPT),
	AWAIT(ASKER, ESTABLISHED),
	RUN(ASKER, STREAM),
	DO(ASKER, LONG_WRITE),
	AWAIT(TAKER, MESSAGE),
	RUN(TAKER, STREAM),
	DO(TAKER, READ),
};

static const struct step awaited_server[] = {
	RUN(ASKER, OPEN, .flags = RDMANODE_OPEN_WAIT),
	RUN(HOST, SERVE),
	AWAIT(HOST, PENDING),
};

static const struct step new_channel[] = {
	RUN(HOST, SERVE),
	RUN(ASKER, OPEN, .flags = RDMANODE_OPEN_NEW | RDMANODE_FD_NONBLOCK, .gives = ASKERS_CHILD),
};

static const struct step rejected_channel[] = {
	REQUEST_A_CHANNEL,
	RUN(TAKER, REJECT),
	AWAIT(ASKER, END),
};

static const struct step connection[] = {
	REQUEST_A_CONNECTION,
	USE_A_CONNECTION(ASKER, TAKER),
};

static const struct step rejected_connection[] = {
	REQUEST_A_CONNECTION,
	RUN(TAKER, REJECT),
	AWAIT(ASKER, END),
};

static const struct step direct[] = {
	OPEN_A_CHANNEL,
	RUN(ASKER, DIRECT, .gives = ASKERS_CHILD),
	RUN(ASKERS_CHILD, CONNECT),
	AWAIT(TAKER, PENDING),
	RUN(TAKER, TAKE, .gives = TAKERS_CHILD),
	USE_A_CONNECTION(ASKERS_CHILD, TAKERS_CHILD),
};

static const struct step gathered_mesh[] = {
	RUN(TAKER, ENDPOINT),
	RUN(ASKER, ENDPOINT),
	RUN(TAKER, GATHER),
	RUN(ASKER, GATHER),
	RUN(TAKER, HANDSHAKE),
	RUN(ASKER, HANDSHAKE),
	AWAIT(TAKER, ESTABLISHED),
	AWAIT(ASKER, ESTABLISHED, .bond = MEETS),
};

static const struct step lazy_mesh[] = {
	JOIN_A_MESH(RDMANODE_MESH_LAZY),
	RUN(ASKER, MEMBER),
	RUN(ASKER, COLLECT),
	RUN(TAKER, COLLECT),
	AWAIT(ASKER, COLLECTED),
	RUN(ASKER, SUBMESH, .gives = ASKERS_CHILD, .bond = PARTS),
	RUN(TAKER, SUBMESH, .gives = TAKERS_CHILD),
	AWAIT(ASKERS_CHILD, ESTABLISHED),
};

static const struct step paired_ranks[] = {
	JOIN_A_MESH(0),
	RUN(ASKER, PAIR, .gives = ASKERS_CHILD),
	RUN(TAKER, PAIR, .gives = TAKERS_CHILD),
	AWAIT(ASKERS_CHILD, ACCEPTED),
	RUN(ASKERS_CHILD, READY),
	AWAIT(TAKERS_CHILD, ACCEPTED),
	RUN(TAKERS_CHILD, READY),
	AWAIT(ASKERS_CHILD, ESTABLISHED),
};

static const struct step joined_mesh[] = {
	JOIN_A_MESH(0),
	DO(ASKER, WRITE),
	AWAIT(TAKER, MESSAGE),
	RUN(ASKER, BARRIER),
	RUN(TAKER, BARRIER),
	AWAIT(ASKER, BARRIER),
	AWAIT(TAKER, BARRIER),
	RUN(ASKER, LEAVE, .bond = PARTS),
	AWAIT(TAKER, SHUTDOWN),
};

#define PLOT(table, ...) { #table, table, .count = ARRAY_SIZE(table), __VA_ARGS__ }

const struct plot plots[] = {
	PLOT(blank, .first_new = ARRAY_SIZE(blank) - 1),
	PLOT(channel),
	PLOT(stream, .first_new = 7),
	PLOT(awaited_server, .opens_port = true),
	PLOT(new_channel, .first_new = 2),
	PLOT(rejected_channel, .first_new = 4),
	PLOT(connection, .connects = true),
	PLOT(rejected_connection, .first_new = 8, .connects = true),
	PLOT(direct, .first_new = 6, .connects = true),
	PLOT(gathered_mesh),
	PLOT(joined_mesh),
	PLOT(lazy_mesh, .first_new = 5),
	PLOT(paired_ranks, .first_new = 4, .connects = true),
};
/* clang-format on */

const size_t nr_plots = ARRAY_SIZE(plots);

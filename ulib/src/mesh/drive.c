// SPDX-License-Identifier: MIT
/*
 * Takes connections between ranks through their events, in rounds. Those of one round share
 * wake-ups and warm caches, and all share the packets that say that they are ready. None is held
 * back for the others for much longer than the caller's patience, so no order can deadlock.
 */
#include <poll.h>
#include <stdlib.h>

#include "mesh.h"

/* A round waits for this share of the patience, and then works on what it has. */
#define ROUNDS 8

struct drive {
	struct rdmanode **connections;
	size_t count;
	enum rdmanode_record_type goal;
	int patience_ms;
	struct pollfd *fds; /* -1 at the goal */
	struct rdmanode **heard; /* in this round */
	size_t nr_heard;
	bool unanswered; /* some rank has yet to offer its QP */
	bool holding; /* frames that say ready, until @due */
	struct rn_deadline due;
	struct rdmanode *culprit;
	int err;
};

static void note(struct drive *drive, struct rdmanode *object, int err)
{
	if (err && !drive->err) {
		drive->err = err;
		drive->culprit = object;
	}
}

/* Takes an event, if one comes, and leaves the QP as it is. */
static void hear(struct drive *drive, struct rdmanode *object, int timeout_ms)
{
	uint64_t buffer[RDMANODE_EVENT_SIZE / sizeof(uint64_t)];
	struct rdmanode_event event;
	int err;

	object->connection->batched = true;
	err = rdmanode_next(object, &event, buffer, sizeof(buffer), timeout_ms);
	object->connection->batched = false;
	if (!err && event.type == RDMANODE_END)
		note(drive, object, event.error ?: -ECONNRESET);
	else if (!err)
		drive->heard[drive->nr_heard++] = object;
	else if (err != -EAGAIN && err != -ETIMEDOUT && err != -EINTR)
		note(drive, object, err);
}

static void hear_round(struct drive *drive)
{
	struct rn_deadline deadline = rn_deadline(drive->patience_ms / ROUNDS);

	for (size_t i = 0; i < drive->count && !drive->err; i++) {
		const struct pollfd *fd = &drive->fds[i];
		int left = fd->events && !fd->revents ? rn_left(&deadline) : 0;

		if (fd->revents || left)
			hear(drive, drive->connections[i], left);
	}
}

static void ready_round(struct drive *drive)
{
	for (uint32_t step = 0; step < RDMANODE_MAX_QP_STEPS; step++)
		for (size_t i = 0; i < drive->nr_heard && !drive->err; i++)
			note(drive, drive->heard[i], rn_pairing_apply_step(drive->heard[i], step));
	for (size_t i = 0; i < drive->nr_heard && !drive->err; i++)
		note(drive, drive->heard[i], rn_connection_proceed(drive->heard[i]));
	if (drive->nr_heard && drive->unanswered && !drive->holding) {
		drive->holding = true;
		drive->due = rn_deadline(drive->patience_ms);
	}
}

/* Returns false if all are at the goal. Until all are answered, only an end counts for the rest. */
static bool plan_round(struct drive *drive)
{
	bool more = false;

	drive->nr_heard = 0;
	drive->unanswered = false;
	for (size_t i = 0; i < drive->count; i++)
		drive->unanswered |= drive->connections[i]->connection->heard < RDMANODE_ACCEPTED;
	for (size_t i = 0; i < drive->count; i++) {
		enum rdmanode_record_type heard = drive->connections[i]->connection->heard;
		bool there = heard >= drive->goal;
		bool ahead = drive->unanswered && heard >= RDMANODE_ACCEPTED;

		drive->fds[i] = (struct pollfd){ .fd = there ? -1 : drive->connections[i]->fd,
						 .events = there || ahead ? 0 : POLLIN };
		more |= !there;
	}
	return more;
}

static void run_round(struct drive *drive)
{
	int ready;

	if (drive->holding && (!drive->unanswered || !rn_left(&drive->due))) {
		drive->holding = false;
		drive->err = rn_flush_last(drive->connections[0], rn_left(&drive->due));
		if (drive->err)
			return;
	}
	ready = poll(drive->fds, drive->count, drive->holding ? rn_left(&drive->due) : -1);
	if (ready < 0 && errno != EINTR)
		drive->err = -errno;
	if (ready > 0) {
		hear_round(drive);
		ready_round(drive);
	}
}

/* Each connection has its deadline in the kernel. One that fails is left in @culprit. */
int rn_drive(struct rdmanode **connections, size_t count, enum rdmanode_record_type goal,
	     int patience_ms, struct rdmanode **culprit)
{
	struct drive drive = {
		.connections = connections,
		.count = count,
		.goal = goal,
		.patience_ms = patience_ms,
		.fds = calloc(count, sizeof(struct pollfd)),
		.heard = calloc(count, sizeof(struct rdmanode *)),
		.culprit = *culprit,
	};

	drive.err = drive.fds && drive.heard ? 0 : -ENOMEM;
	while (!drive.err && plan_round(&drive))
		run_round(&drive);
	/* What else has come shows who is missing. */
	drive.nr_heard = 0;
	for (size_t i = 0; drive.culprit != *culprit && i < count; i++)
		if (connections[i]->connection->heard < goal)
			hear(&drive, connections[i], 0);
	free(drive.fds);
	free(drive.heard);
	*culprit = drive.culprit;
	return drive.err;
}

// SPDX-License-Identifier: MIT
/*
 * Takes connections between ranks through their events, in rounds. Those of one round share
 * wake-ups, packets and warm caches. None waits for the others for longer than a round, so no
 * order can deadlock.
 */
#include <poll.h>
#include <stdlib.h>

#include "mesh.h"

struct drive {
	struct rdmanode **connections;
	size_t count;
	enum rdmanode_record_type goal;
	struct pollfd *fds; /* -1 at the goal */
	struct rdmanode **heard; /* in this round */
	size_t nr_heard;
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

static void run_stage(struct drive *drive, int (*stage)(struct rdmanode *object))
{
	for (size_t i = 0; i < drive->nr_heard && !drive->err; i++)
		note(drive, drive->heard[i], stage(drive->heard[i]));
}

/* Even after a failure it hears all that it can, which shows who is missing. */
static void run_round(struct drive *drive, int patience_ms)
{
	struct rn_deadline deadline = rn_deadline(patience_ms);

	drive->nr_heard = 0;
	for (size_t i = 0; i < drive->count; i++)
		if (drive->fds[i].fd >= 0)
			hear(drive, drive->connections[i], drive->err ? 0 : rn_left(&deadline));
	run_stage(drive, rn_connection_take_steps);
	run_stage(drive, rn_connection_proceed);
	if (drive->nr_heard)
		note(drive, drive->heard[0], rdmanode_flush(drive->heard[0]));
	else if (!drive->err && poll(drive->fds, drive->count, -1) < 0 && errno != EINTR)
		drive->err = -errno;
}

static bool is_done(struct drive *drive)
{
	bool done = true;

	for (size_t i = 0; i < drive->count; i++) {
		const struct rdmanode *object = drive->connections[i];
		bool there = object->connection->heard >= drive->goal;

		drive->fds[i] = (struct pollfd){ .fd = there ? -1 : object->fd, .events = POLLIN };
		done &= there;
	}
	return done;
}

/* Each connection has its deadline in the kernel. One that fails is left in @culprit. */
int rn_drive(struct rdmanode **connections, size_t count, enum rdmanode_record_type goal,
	     int patience_ms, struct rdmanode **culprit)
{
	struct drive drive = {
		.connections = connections,
		.count = count,
		.goal = goal,
		.fds = calloc(count, sizeof(struct pollfd)),
		.heard = calloc(count, sizeof(struct rdmanode *)),
		.culprit = *culprit,
	};

	drive.err = drive.fds && drive.heard ? 0 : -ENOMEM;
	while (!drive.err && !is_done(&drive))
		run_round(&drive, patience_ms);
	free(drive.fds);
	free(drive.heard);
	*culprit = drive.culprit;
	return drive.err;
}

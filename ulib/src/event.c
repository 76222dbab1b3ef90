// SPDX-License-Identifier: MIT
/* Records, however they were read, as events; and the waits that are built on them. */
#include <liburing.h>
#include <rdma/ib_user_verbs.h>

#include "internal.h"

/* Every record passes through here, so the library does its part of a connection in one place. */
static void digest(struct rdmanode *object, const struct rdmanode_record *head, const void *body,
		   struct rdmanode_event *event)
{
	const struct rdmanode_report *report = body;
	size_t skip;

	*event = (struct rdmanode_event){
		.type = head->type,
		.rank = head->rank,
		.user = object->handle.user,
		.tag = head->tag,
		.data = body,
		.len = head->len,
	};
	if (head->flags & RDMANODE_RECORD_FAILED)
		event->error = head->type == RDMANODE_SHUTDOWN ? -ENOENT : -ECONNRESET;
	if (head->type == RDMANODE_BARRIER || head->type == RDMANODE_COLLECTED ||
	    head->type == RDMANODE_END)
		rn_mesh_collected(object->mesh);
	if (head->type < RDMANODE_REQUEST)
		return;

	skip = report->size + report->qp_steps * sizeof(struct ib_uverbs_qp_attr);
	event->report = report;
	event->data = (const char *)body + skip;
	event->len -= skip;
	if (head->type == RDMANODE_END) {
		event->error = object->failure ?: -report->status.error;
		rn_connection_stop(object);
		return;
	}

	object->max_message = report->max_message;
	object->max_data = report->max_data;
	object->max_reject_data = report->max_reject_data;
	if (object->connection && !object->failure) {
		int err = rn_connection_event(object, event);

		if (err)
			rn_connection_abort(object, err);
	}
}

int rn_wait(struct rdmanode *object, struct rdmanode_cmd_wait *wait)
{
	int expired = wait->timeout_ms ? -ETIMEDOUT : -EAGAIN;
	/* A connection's own failure is told by its end. */
	int err = object->connection ? 0 : object->failure;

	err = err ?: rn_command(object, RDMANODE_CMD_WAIT, wait);
	return err == -ETIME ? expired : err;
}

static int take(struct rdmanode *object, uint32_t types, struct rdmanode_event *event, void *buffer,
		size_t size, int timeout_ms)
{
	struct rdmanode_cmd_wait wait = {
		.timeout_ms = timeout_ms,
		.types = types,
		.rank = RDMANODE_NO_RANK,
		.size = rn_len32(size),
		.body = (uintptr_t)buffer,
	};
	int err = rn_wait(object, &wait);

	event->len = wait.record.len;
	if (!err)
		digest(object, &wait.record, buffer, event);
	return err;
}

int rdmanode_next(struct rdmanode *object, struct rdmanode_event *event, void *buffer, size_t size,
		  int timeout_ms)
{
	return take(object, RDMANODE_ALL_TYPES, event, buffer, size, timeout_ms);
}

static void note(struct rdmanode_result *result, const struct rdmanode_event *event)
{
	result->status = event->report->status;
	result->local = event->report->local;
	result->max_message = event->report->max_message;
	result->uid = event->report->uid;
	if (event->report->tuning.set)
		result->tuning = event->report->tuning;
	/* A connection's private data comes one event before it is established. */
	if (event->len) {
		result->padded = event->report->flags & RDMANODE_REPORT_PADDED;
		result->len = event->len;
		memcpy(result->data, event->data, event->len);
	}
}

/*
 * Takes the object's reports up to one of @type. The kernel has the deadline, and ends the
 * object when it passes.
 */
int rn_await(struct rdmanode *object, enum rdmanode_record_type type,
	     struct rdmanode_result *result)
{
	uint32_t reports = RDMANODE_ALL_TYPES & ~(RDMANODE_TYPE(RDMANODE_REQUEST) - 1);
	uint64_t buffer[RDMANODE_EVENT_SIZE / sizeof(uint64_t)];
	struct rdmanode_event event;

	for (;;) {
		int err = take(object, reports, &event, buffer, sizeof(buffer), RDMANODE_FOREVER);

		if (err == -EINTR)
			continue;
		if (err)
			return err;
		if (result && event.report)
			note(result, &event);
		if (event.type == type)
			return object->failure ?: event.error;
		if (event.type == RDMANODE_END)
			return event.error ?: -EPIPE;
	}
}

int rdmanode_unpack(struct rdmanode *object, struct rdmanode_event *event, const void **records,
		    size_t *len)
{
	const struct rdmanode_record *head = *records;

	if (!*len)
		return 0;
	if (*len < sizeof(*head) || *len < RDMANODE_RECORD_SIZE(head->len))
		return -EBADMSG;
	*records = (const char *)head + RDMANODE_RECORD_SIZE(head->len);
	*len -= RDMANODE_RECORD_SIZE(head->len);
	digest(object, head, head + 1, event);
	return 1;
}

ssize_t rdmanode_pack(void *buffer, size_t size, struct rdmanode_record head, const void *data)
{
	if (size < RDMANODE_RECORD_SIZE(head.len))
		return -EMSGSIZE;
	memcpy(buffer, &head, sizeof(head));
	if (head.len)
		memcpy((char *)buffer + sizeof(head), data, head.len);
	return (ssize_t)RDMANODE_RECORD_SIZE(head.len);
}

void rdmanode_prep_command(struct io_uring_sqe *sqe, int fd, unsigned int command, void *args)
{
	io_uring_prep_rw(IORING_OP_URING_CMD, sqe, fd, NULL, 0, 0);
	sqe->cmd_op = command;
	/* The first eight bytes of the command area. */
	sqe->addr3 = (uintptr_t)args;
}

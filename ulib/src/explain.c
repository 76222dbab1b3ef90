// SPDX-License-Identifier: MIT
/* Errors in words. Documentation/troubleshooting.md has each text, with its cure. */
#include <stdarg.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/resource.h>

#include "internal.h"

#define KIND(kind) (1U << RDMANODE_##kind)
#define ANY (~0U)
#define SPELT_OUT 12U

/* The first that fits is used. */
static const struct meaning {
	int error;
	unsigned int kinds;
	const char *text;
} meanings[] = {
	{ ENOPKG, ANY, "there is no /dev/rdmanode: load the module with 'modprobe rdmanode'" },
	{ ENOTTY, ANY,
	  "the module and this library are of different versions: install both from one release, and reload the module" },
	{ ECONNREFUSED, KIND(CONNECTION),
	  "nothing listens on that port, or the channel's peer takes no connections" },
	{ ECONNREFUSED, ANY, "the host has no rdmanode server running" },
	{ ECONNABORTED, ANY, "rejected by the program" },
	{ ENOENT, KIND(MESH), "that rank is gone: it left or died before it was reached" },
	{ ENOENT, KIND(CHANNEL), "no server has that name" },
	{ EBUSY, KIND(MESH),
	  "a collective is under way, or the peer takes no more requests or trunks" },
	{ EBUSY, KIND(CONNECTION), "the peer's backlog is full, or its quota user_connections" },
	{ EBUSY, KIND(TRUNK),
	  "the host takes no more trunks: see its inbound_trunks and source_trunks" },
	{ EBUSY, ANY, "the peer's backlog is full" },
	{ EACCES, KIND(CHANNEL), "the server belongs to another user" },
	{ EPERM, KIND(CHANNEL), "the server takes no clients from this address" },
	{ EPERM, ANY,
	  "this user may not open /dev/rdmanode or /dev/infiniband/uverbs*: a udev rule sets their group and mode" },
	{ EUSERS, ANY, "the server has as many clients as it allows" },
	{ EALREADY, ANY, "it has started: the message size and the window are set before that" },
	{ ESRCH, ANY, "the peer has no consumer with that id" },
	{ EAFNOSUPPORT, ANY, "the source has no address of the peer's family and scope" },
	{ EDEADLK, ANY, "a callback may not run its own loop" },
	{ EACCES, KIND(LISTENER), "a port below 1024 needs CAP_NET_BIND_SERVICE" },
	{ EACCES, KIND(CONNECTION), "the peer refused the key or the range" },
	{ EADDRINUSE, KIND(SERVER), "another server has that name" },
	{ EADDRINUSE, KIND(MESH), "another process on this host is rank 0 of that job" },
	{ EADDRINUSE, ANY, "another listener has that port; 'rdma resource show cm_id' names it" },
	{ EADDRNOTAVAIL, ANY, "the address is not this host's, or has no RDMA device" },
	{ EISCONN, ANY, "another program holds the module's trunk port" },
	{ ENODEV, ANY, "no RDMA device leads there, or it was removed; see 'rdma link'" },
	{ ENETUNREACH, ANY, "there is no route to that address" },
	{ EHOSTUNREACH, ANY, "the host is unreachable" },
	{ EHOSTDOWN, ANY, "the host has gone silent" },
	{ ETIMEDOUT, ANY, "timed out" },
	{ ETIME, ANY, "it had not entered by the collective's deadline" },
	{ ECONNRESET, ANY, "peer gone without a clean shutdown" },
	{ ENOTCONN, ANY, "the peer disconnected" },
	{ ESHUTDOWN, KIND(MESH), "it has left the mesh" },
	{ ESHUTDOWN, ANY, "the peer has shut down" },
	{ EPIPE, KIND(MESH), "that rank is gone, or this one has left the mesh" },
	{ EPIPE, ANY, "it has been shut down" },
	{ EKEYREJECTED, ANY, "wrong key: the ranks have different secrets" },
	{ EPROTONOSUPPORT, ANY, "wrong version: the peer's rdmanode cannot talk to this one" },
	{ EPROTO, ANY, "the peer broke the protocol" },
	{ ESTALE, KIND(MESH), "it belongs to an earlier generation of the job" },
	{ EEXIST, KIND(MESH), "two processes claim that rank" },
	{ ERANGE, KIND(MESH), "the ranks disagree on the size, or on the collective" },
	{ ERANGE, KIND(CONNECTION), "the range does not lie within its region" },
	{ EDQUOT, ANY, "a quota is used up: see the module's parameter" },
	{ ENOBUFS, ANY, "too many receipts or collectives are unread" },
	{ ECANCELED, ANY, "it was closed or shut down at this end" },
	{ EFBIG, ANY, "a queue depth, max_buffers or max_inline is more than the device allows" },
	{ ENOSPC, ANY, "the trunk has no free slot: see the module's trunk_slots parameter" },
	{ EOPNOTSUPP, ANY, "the RDMA device cannot do that" },
	{ E2BIG, KIND(CONNECTION), "more buffers than the QP takes: see max_buffers" },
	{ ENOMSG, KIND(CONNECTION), "the peer had no receive posted" },
	{ EOVERFLOW, ANY, "the message is longer than the receive buffer" },
	{ EXDEV, ANY, "the QP or its verbs objects belong to another device than the route's" },
	{ EBADFD, ANY, "the object is of another kind, or in another state, than this call needs" },
};

static const char *const phases[] = {
	[RDMANODE_PHASE_RESOLVE] = "while resolving",
	[RDMANODE_PHASE_ROUTE] = "while resolving the route",
	[RDMANODE_PHASE_CONNECT] = "while connecting",
	[RDMANODE_PHASE_ACCEPT] = "while accepting",
	[RDMANODE_PHASE_OPEN] = "while opening",
	[RDMANODE_PHASE_ESTABLISHED] = "while established",
	[RDMANODE_PHASE_SHUTDOWN] = "while shutting down",
	[RDMANODE_PHASE_LISTEN] = "while listening",
	[RDMANODE_PHASE_GATHER] = "while gathering",
	[RDMANODE_PHASE_JOIN] = "while joining",
	[RDMANODE_PHASE_HANDSHAKE] = "in the handshake",
	[RDMANODE_PHASE_BARRIER] = "in a barrier",
	[RDMANODE_PHASE_ALLGATHER] = "in an allgather",
	[RDMANODE_PHASE_BROADCAST] = "in a broadcast",
};

static const char *meaning(enum rdmanode_kind kind, int error)
{
	for (size_t i = 0; i < sizeof(meanings) / sizeof(*meanings); i++)
		if (meanings[i].error == error && meanings[i].kinds & 1U << kind)
			return meanings[i].text;
	return strerror(error);
}

/* Whatever a user typed stays plain text: any other byte becomes '?'. */
__attribute__((format(printf, 2, 0))) static void append_list(struct rdmanode_result *result,
							      const char *format, va_list args)
{
	size_t len = strlen(result->text);

	vsnprintf(result->text + len, sizeof(result->text) - len, format, args);
	for (char *at = result->text + len; *at; at++)
		if (*at < ' ' || *at > '~')
			*at = '?';
}

void rn_append(struct rdmanode_result *result, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	append_list(result, format, args);
	va_end(args);
}

void rn_clear_result(struct rdmanode_result *result)
{
	if (!result)
		return;
	memset(result, 0, offsetof(struct rdmanode_result, data));
	result->text[0] = '\0';
}

static void begin(struct rdmanode_result *result, int err)
{
	result->text[0] = '\0';
	result->missing.count = 0;
	result->status = (struct rdmanode_status){
		.error = -err,
		.rank = RDMANODE_NO_RANK,
		.reporter = RDMANODE_NO_RANK,
	};
}

/* Returns @err, with a text that only the caller can know. */
int rn_fail(struct rdmanode_result *result, int err, const char *format, ...)
{
	va_list args;

	if (!result)
		return err;
	begin(result, err);
	va_start(args, format);
	append_list(result, format, args);
	va_end(args);
	return err;
}

/* The module names the quotas of this host. A peer's follows from when it struck. */
static const char *quota_of(const struct rdmanode_cmd_status *state)
{
	static const char *const names[] = {
		[RDMANODE_QUOTA_NONE] = "user_descriptors", /* there is no descriptor to ask */
		[RDMANODE_QUOTA_DESCRIPTORS] = "user_descriptors",
		[RDMANODE_QUOTA_CHANNELS] = "user_channels",
		[RDMANODE_QUOTA_CONNECTIONS] = "user_connections",
		[RDMANODE_QUOTA_DIALS] = "user_dials",
		[RDMANODE_QUOTA_QUEUE] = "user_queue_mb",
	};

	if (state->status.error != EDQUOT || (state->kind == RDMANODE_MESH && state->quota))
		return names[state->quota % (RDMANODE_QUOTA_QUEUE + 1)];
	if (state->kind == RDMANODE_MESH)
		return "user_channels, user_dials or user_queue_mb";
	if (state->status.phase == RDMANODE_PHASE_OPEN)
		return names[RDMANODE_QUOTA_CHANNELS];
	return names[state->status.phase == RDMANODE_PHASE_CONNECT ? RDMANODE_QUOTA_CONNECTIONS :
								     RDMANODE_QUOTA_QUEUE];
}

static void append_meaning(struct rdmanode_result *result, enum rdmanode_kind kind,
			   const struct rdmanode_cmd_status *state)
{
	int error = result->status.error;

	/* A channel that is still connecting has no trunk yet. */
	if (error == EBUSY && kind == RDMANODE_CHANNEL &&
	    result->status.phase == RDMANODE_PHASE_CONNECT)
		kind = RDMANODE_TRUNK;
	rn_append(result, "%s", meaning(kind, error));
	if (error == EDQUOT)
		rn_append(result, " %s", quota_of(state));
}

static void explain_end(enum rdmanode_kind kind, const struct rdmanode_cmd_status *end,
			struct rdmanode_result *result)
{
	const struct rdmanode_status *status = &end->status;
	bool has_peer = !rn_is_unset(&status->peer);
	char peer[RDMANODE_ADDR_TEXT];

	rdmanode_addr_text(&status->peer, peer);
	if (status->rank != RDMANODE_NO_RANK)
		rn_append(result, has_peer ? "rank %u at %s: " : "rank %u: ", status->rank, peer);
	else if (has_peer)
		rn_append(result, "%s: ", peer);

	if (status->error == ETIMEDOUT && status->phase == RDMANODE_PHASE_JOIN &&
	    status->rank != RDMANODE_NO_RANK)
		rn_append(result, "timed out: it did not arrive");
	else
		append_meaning(result, kind, end);
	if (status->cause)
		rn_append(result, ": %s", meaning(kind, status->cause));

	if (!status->phase || status->phase >= sizeof(phases) / sizeof(*phases))
		return;
	rn_append(result, " (%s", phases[status->phase]);
	if (status->reporter != RDMANODE_NO_RANK)
		rn_append(result, ", reported by rank %u", status->reporter);
	if (status->transport)
		rn_append(result, ", transport status %d", status->transport);
	rn_append(result, ")");
}

/* Where one rank is missing, the text has named it already. */
void rn_append_missing(struct rdmanode_result *result)
{
	const struct rdmanode_missing *missing = &result->missing;

	if (missing->count < 2)
		return;
	rn_append(result, "; missing ranks:");
	for (uint32_t i = 0; i < missing->count && i < SPELT_OUT; i++)
		rn_append(result, " %u", missing->ranks[i]);
	if (missing->count > SPELT_OUT)
		rn_append(result, " and %u more", missing->count - SPELT_OUT);
}

/* They are the private data of the mesh's end. */
static void explain_missing(struct rdmanode *mesh, struct rdmanode_result *result)
{
	union {
		struct rdmanode_report report;
		char bytes[RDMANODE_EVENT_SIZE];
	} body;
	struct rdmanode_cmd_wait wait = { .rank = RDMANODE_NO_RANK,
					  .size = sizeof(body),
					  .body = (uintptr_t)&body };

	if (!ioctl(mesh->fd, RDMANODE_CMD_WAIT, &wait) &&
	    wait.record.len == body.report.size + sizeof(result->missing))
		memcpy(&result->missing, body.bytes + body.report.size, sizeof(result->missing));
	rn_append_missing(result);
}

static void explain_size(const struct rdmanode *object, struct rdmanode_result *result)
{
	if (object->mesh && object->max_message)
		rn_append(
			result,
			"too long, or the buffer too short: the limit is %u bytes for a message, and %u for the whole result of a collective",
			object->max_message, RDMANODE_MAX_COLLECTIVE);
	else if (object->kind == RDMANODE_CONNECTION && object->max_data)
		rn_append(result,
			  "too much private data: the limit is %u bytes here, and %u on a reject",
			  object->max_data, object->max_reject_data);
	else if (object->max_message)
		rn_append(
			result,
			"too long, or the buffer too short: the limit is %u bytes for a message, and %u for private data",
			object->max_message, RDMANODE_MAX_DATA);
	else
		rn_append(result, "too much private data: the limit is %u bytes",
			  RDMANODE_MAX_DATA);
}

const char *rdmanode_explain(struct rdmanode *object, int err, struct rdmanode_result *result)
{
	enum rdmanode_kind kind = object ? object->kind : RDMANODE_BLANK;
	struct rdmanode_cmd_status end = {};
	struct rlimit limit;

	begin(result, err);
	if (object && !ioctl(object->fd, RDMANODE_CMD_STATUS, &end) && end.ended && err &&
	    end.status.error == -err) {
		result->status = end.status;
		explain_end(kind, &end, result);
		if (kind == RDMANODE_MESH)
			explain_missing(object, result);
	} else if (object && err == -EMSGSIZE) {
		explain_size(object, result);
	} else if (err == -EMLINK && !getrlimit(RLIMIT_MEMLOCK, &limit)) {
		rn_append(
			result,
			"more locked memory than RLIMIT_MEMLOCK allows (%llu bytes); see 'ulimit -l'",
			(unsigned long long)limit.rlim_cur);
	} else if (err == -EACCES && kind == RDMANODE_CONNECTION && !rdmanode_qp(object)) {
		append_meaning(result, RDMANODE_LISTENER, &end);
	} else {
		append_meaning(result, kind, &end);
	}
	return result->text;
}

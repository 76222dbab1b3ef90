/* SPDX-License-Identifier: ((GPL-2.0 WITH Linux-syscall-note) OR MIT) */
/*
 * The interface of /dev/rdmanode. Documentation/uapi.md has the sequences and the errors.
 *
 * Every struct has the same layout in 32-bit and 64-bit programs and no implicit padding.
 * Reserved fields and unknown flags must be zero.
 */
#ifndef _UAPI_LINUX_RDMANODE_H
#define _UAPI_LINUX_RDMANODE_H

#include <linux/ioctl.h>
#include <linux/types.h>

#define RDMANODE_ABI_VERSION 1

#define RDMANODE_MAX_NAME 128
#define RDMANODE_MAX_DATA 4096 /* private data on a channel */
#define RDMANODE_MAX_DIRECT_DATA 255 /* and on a direct connection */
#define RDMANODE_MAX_MESSAGE (1U << 20)
#define RDMANODE_MAX_WINDOW (1U << 26)
#define RDMANODE_MAX_BACKLOG 65536
#define RDMANODE_MAX_RECEIPTS 4096 /* asked for and not yet read, on one channel */
#define RDMANODE_MAX_SUBNETS 64 /* in each of a server's two lists */
#define RDMANODE_MAX_RANKS 16384
#define RDMANODE_MAX_RAILS 4 /* addresses of one rank */
#define RDMANODE_MAX_COLLECTIVE (1U << 19) /* the whole result of an allgather or a broadcast */
#define RDMANODE_MAX_MISSING 31 /* ranks that a timeout lists */
#define RDMANODE_MAX_SECRET 4096

#define RDMANODE_DEFAULT_MESSAGE (1U << 16)
#define RDMANODE_DEFAULT_WINDOW (1U << 20)
#define RDMANODE_DEFAULT_BACKLOG 1024

/* The credit that a message takes, beyond its length. */
#define RDMANODE_MESSAGE_OVERHEAD 128

#define RDMANODE_ENDPOINT_SIZE 128
#define RDMANODE_NO_RANK 0xffffffffU
#define RDMANODE_NO_DEVICE 0xffffffffU
#define RDMANODE_FOREVER (-1)

/**
 * struct rdmanode_addr - an IP address
 * @ip: IPv6, or IPv4 as ::ffff:a.b.c.d
 * @scope: the interface index of a link-local address
 * @port: in host byte order; only connections and listeners have one
 * @reserved: zero
 */
struct rdmanode_addr {
	__u8 ip[16];
	__u32 scope;
	__u16 port;
	__u16 reserved;
};

/* The addresses that begin with these @bits of @ip. For IPv4 they count from 96. */
struct rdmanode_subnet {
	__u8 ip[16];
	__u32 bits;
};

enum rdmanode_kind {
	RDMANODE_BLANK,
	RDMANODE_CONNECTION,
	RDMANODE_LISTENER,
	RDMANODE_CHANNEL,
	RDMANODE_SERVER,
	RDMANODE_MESH,
	RDMANODE_TRUNK, /* only in a list */
};

#define RDMANODE_KIND_NAMES "blank", "connection", "listener", "channel", "server", "mesh", "trunk"

enum rdmanode_phase {
	RDMANODE_PHASE_NONE,
	RDMANODE_PHASE_RESOLVE,
	RDMANODE_PHASE_ROUTE,
	RDMANODE_PHASE_CONNECT,
	RDMANODE_PHASE_ACCEPT,
	RDMANODE_PHASE_OPEN,
	RDMANODE_PHASE_ESTABLISHED,
	RDMANODE_PHASE_SHUTDOWN,
	RDMANODE_PHASE_LISTEN,
	RDMANODE_PHASE_GATHER,
	RDMANODE_PHASE_JOIN,
	RDMANODE_PHASE_HANDSHAKE,
	RDMANODE_PHASE_BARRIER,
	RDMANODE_PHASE_ALLGATHER,
	RDMANODE_PHASE_BROADCAST,
};

/**
 * struct rdmanode_status - who the peer is, and how things ended
 * @error: a positive errno, or 0
 * @cause: behind a timeout, the errno of the last attempt, or 0
 * @transport: the transport's own status: a CM reject reason, an errno or a completion status
 * @phase: &enum rdmanode_phase
 * @rank: the rank at fault, or %RDMANODE_NO_RANK
 * @reporter: the rank that noticed, or %RDMANODE_NO_RANK
 * @peer: the other end; on a mesh, the host of @rank if that is known
 */
struct rdmanode_status {
	__s32 error;
	__s32 cause;
	__s32 transport;
	__u32 phase;
	__u32 rank;
	__u32 reporter;
	struct rdmanode_addr peer;
};

/**
 * struct rdmanode_missing - the private data of a mesh's end, after a timeout
 * @count: how many ranks had not arrived
 * @ranks: the lowest of them, in order
 */
struct rdmanode_missing {
	__u32 count;
	__u32 ranks[RDMANODE_MAX_MISSING];
};

enum rdmanode_record_type {
	RDMANODE_MESSAGE,
	/* Events that are a header alone. */
	RDMANODE_PENDING, /* a request waits to be taken */
	RDMANODE_RECEIPT, /* for the message that had this tag */
	RDMANODE_SHUTDOWN, /* the peer, or this rank, has sent its last message */
	RDMANODE_BARRIER, /* every rank has entered; the tag counts collectives from 1 */
	/* The body is the result of an allgather or a broadcast; the tag is as for a barrier. */
	RDMANODE_COLLECTED,
	/* Events that carry a struct rdmanode_report. */
	RDMANODE_REQUEST, /* the first record of a taken descriptor */
	RDMANODE_ADDRESSED, /* the device is known; resolve the route */
	RDMANODE_RESOLVED, /* make a QP on this device, then connect */
	RDMANODE_ACCEPTED, /* apply the QP steps, then say ready */
	RDMANODE_ESTABLISHED,
	RDMANODE_END, /* always the last record */
};

#define RDMANODE_TYPE(type) (1U << (type))
#define RDMANODE_ALL_TYPES (RDMANODE_TYPE(RDMANODE_END + 1) - 1)

#define RDMANODE_RECORD_RECEIPT (1U << 0) /* on a written message: report its arrival */
/* On a receipt: it may not have arrived. On a rank's shutdown: it may have died instead. */
#define RDMANODE_RECORD_FAILED (1U << 1)

/**
 * struct rdmanode_record - the header of all that is read or written
 * @len: the bytes that follow, not counting padding to a multiple of 8
 * @type: &enum rdmanode_record_type
 * @flags: RDMANODE_RECORD_*
 * @rank: on a mesh, the sender or receiver; else zero
 * @reserved: zero
 * @tag: the writer's own value, returned in the receipt and never sent
 */
struct rdmanode_record {
	__u32 len;
	__u16 type;
	__u16 flags;
	__u32 rank;
	__u32 reserved;
	__aligned_u64 tag;
};

/* From one record to the next. */
#define RDMANODE_RECORD_SIZE(len) (sizeof(struct rdmanode_record) + (((len) + 7ULL) & ~7ULL))

#define RDMANODE_REPORT_PADDED (1U << 0) /* the transport added zeros to the private data */
#define RDMANODE_REPORT_DATAGRAM (1U << 1) /* the QP is to be UD */
#define RDMANODE_MAX_QP_STEPS 3

enum rdmanode_space {
	RDMANODE_SPACE_TCP,
	RDMANODE_SPACE_IB,
	/* In these two a connect only looks up the peer's datagram QP. */
	RDMANODE_SPACE_UDP,
	RDMANODE_SPACE_IPOIB,
};

#define RDMANODE_TUNE_READ_DEPTHS (1U << 0)
#define RDMANODE_TUNE_RETRIES (1U << 1)
#define RDMANODE_TUNE_RNR_RETRIES (1U << 2)
#define RDMANODE_TUNE_RNR_TIMER (1U << 3)
#define RDMANODE_TUNE_ACK_TIMEOUT (1U << 4)
#define RDMANODE_TUNE_TOS (1U << 5)

/**
 * struct rdmanode_tuning - what is asked of a connection's QP, or what was agreed
 * @set: RDMANODE_TUNE_* for the fields that count; the others have their defaults
 * @reads_in: READs and atomics that the peer may have under way; 16, or what the device allows
 * @reads_out: those that this end may
 * @retries: resends after an ACK timeout, up to 7, the default
 * @rnr_retries: the peer's resends while no receive is posted here; 7, the default, is endless
 * @rnr_timer: its pause between them, in InfiniBand's code up to 31; 12, which is 0.64 ms
 * @ack_timeout: 4.096 us times 2 to this power, up to 31; from the route
 * @tos: the IP type of service; the device's default
 */
struct rdmanode_tuning {
	__u8 set;
	__u8 reads_in;
	__u8 reads_out;
	__u8 retries;
	__u8 rnr_retries;
	__u8 rnr_timer;
	__u8 ack_timeout;
	__u8 tos;
};

/**
 * struct rdmanode_report - the body of an event
 * @size: of this struct, which may grow
 * @flags: RDMANODE_REPORT_*
 * @status: the peer and, at the end, the outcome
 * @local: this end's address
 * @max_data: the most private data on the connect or accept that comes next
 * @max_reject_data: the most on a reject
 * @max_message: the longest message, as agreed
 * @window: the credit window, as agreed
 * @uid: the server's user, as its host knows it
 * @device: the RDMA device's index, as ibv_get_device_index() gives it
 * @port: the device's port
 * @tuning: as agreed, in the event whose steps make the QP ready
 * @qp_steps: how many struct ib_uverbs_qp_attr follow, to be applied in order
 *
 * The private data follows the steps and fills the rest of the record. The answer to a datagram
 * lookup is one step with an empty mask: the peer's address, QP number and Q_Key.
 */
struct rdmanode_report {
	__u32 size;
	__u32 flags;
	struct rdmanode_status status;
	struct rdmanode_addr local;
	__u32 max_data;
	__u32 max_reject_data;
	__u32 max_message;
	__u32 window;
	__u32 uid;
	__u32 device;
	__u32 port;
	struct rdmanode_tuning tuning;
	__u32 qp_steps;
};

/*
 * Commands. Each begins with its flags. A zero size, window or backlog means the default. A
 * timeout is in milliseconds, or RDMANODE_FOREVER.
 */

/*
 * On an open, an accept, a join or a pair, and on the connect and ready of a direct connection:
 * more will follow, so it may wait for a flush to share their packet.
 */
#define RDMANODE_CMD_MORE (1U << 16)

struct rdmanode_cmd_query {
	__u32 flags;
	__u32 abi_version; /* out */
	__aligned_u64 commands; /* out: a bit for each command number */
};

/* What a user may hold. Each is a module parameter, and EDQUOT is the error past it. */
enum rdmanode_quota {
	RDMANODE_QUOTA_NONE,
	RDMANODE_QUOTA_DESCRIPTORS,
	RDMANODE_QUOTA_CHANNELS,
	RDMANODE_QUOTA_CONNECTIONS,
	RDMANODE_QUOTA_DIALS,
	RDMANODE_QUOTA_QUEUE,
};

struct rdmanode_cmd_status {
	__u32 flags;
	__u16 kind; /* out: enum rdmanode_kind */
	__u8 ended; /* out */
	__u8 quota; /* out: the last to refuse this descriptor, or one from the same open() */
	struct rdmanode_status status; /* out: valid once ended */
};

/**
 * struct rdmanode_cmd_wait - take the oldest record that matches
 * @flags: zero
 * @timeout_ms: in: how long to sleep; out: what is left of it
 * @types: a mask of RDMANODE_TYPE(); the end matches when nothing else does
 * @keep: the types that are reported but stay queued
 * @rank: which rank's messages and shutdown match, or %RDMANODE_NO_RANK for all
 * @size: the room at @body
 * @body: where the record's body goes
 * @record: out: its header, also when the body does not fit
 */
struct rdmanode_cmd_wait {
	__u32 flags;
	__s32 timeout_ms;
	__u32 types;
	__u32 keep;
	__u32 rank;
	__u32 size;
	__aligned_u64 body;
	struct rdmanode_record record;
};

#define RDMANODE_FD_NONBLOCK (1U << 0) /* on a command that returns a descriptor: O_NONBLOCK */

/* For take, clone, ready, leave, flush and stream. */
struct rdmanode_cmd_plain {
	__u32 flags;
};

/* For route, shutdown, handshake and barrier. */
struct rdmanode_cmd_timed {
	__u32 flags;
	__s32 timeout_ms;
};

#define RDMANODE_BIND_REUSE (1U << 0) /* share the port with others that say so and do not listen */
#define RDMANODE_RESOLVE_ADDRESS (1U << 1) /* stop before the route */

struct rdmanode_cmd_listen {
	__u32 flags;
	__u32 backlog;
	struct rdmanode_addr local; /* in and out: port 0 picks one */
	struct rdmanode_tuning tuning; /* of the connections that it takes */
	__u32 space;
};

struct rdmanode_cmd_resolve {
	__u32 flags;
	__s32 timeout_ms;
	struct rdmanode_addr peer;
	struct rdmanode_addr local; /* all zeros leaves it to routing */
	struct rdmanode_tuning tuning;
	__u32 space;
};

struct rdmanode_cmd_direct {
	__u32 flags;
	__u32 reserved;
	struct rdmanode_tuning tuning;
};

#define RDMANODE_OFFER_SRQ (1U << 2) /* the QP has a shared receive queue */

/* For connect, accept and reject. A channel needs no QP and no timeout; nor does a reject. */
struct rdmanode_cmd_offer {
	__u32 flags;
	__s32 timeout_ms;
	__u32 qp_num;
	__u32 data_len;
	__aligned_u64 data;
};

struct rdmanode_name {
	__u32 len;
	char text[RDMANODE_MAX_NAME];
};

/* On serve and open: the peer may ask for direct connections over the channel. */
#define RDMANODE_ALLOW_DIRECT (1U << 17)

/**
 * struct rdmanode_cmd_serve - take channels under a name
 * @flags: RDMANODE_ALLOW_DIRECT
 * @backlog: the most requests that wait to be taken
 * @max_message: the most that a client may ask for
 * @window: likewise
 * @name: the server's
 * @max_clients: the most of its channels that are not yet closed here; 0 sets no limit
 * @nr_locals: with 0 it serves on every address
 * @nr_peers: with 0 it serves every peer
 * @locals: an array of &struct rdmanode_subnet: the addresses that clients may open it at
 * @peers: another: the addresses that they may come from
 */
struct rdmanode_cmd_serve {
	__u32 flags;
	__u32 backlog;
	__u32 max_message;
	__u32 window;
	struct rdmanode_name name;
	__u32 max_clients;
	__u32 nr_locals;
	__u32 nr_peers;
	__aligned_u64 locals;
	__aligned_u64 peers;
};

#define RDMANODE_OPEN_WAIT (1U << 1) /* until the deadline, for a server that has not started */
#define RDMANODE_OPEN_UID (1U << 2) /* only to a server of this uid */
/* Return the channel as a new descriptor, as a clone would, and leave this one blank. */
#define RDMANODE_OPEN_NEW (1U << 3)

struct rdmanode_cmd_open {
	__u32 flags;
	__s32 timeout_ms;
	__u32 max_message;
	__u32 window;
	__u32 uid;
	__u32 data_len;
	__aligned_u64 data;
	struct rdmanode_addr host;
	struct rdmanode_addr local; /* all zeros leaves it to routing */
	struct rdmanode_name name;
	__u32 reserved;
};

/* Lowers what a request asked for, before it is accepted. Zero leaves a term as it is. */
struct rdmanode_cmd_terms {
	__u32 flags;
	__u32 max_message;
	__u32 window;
};

/**
 * struct rdmanode_limits - what channels can do
 * @device: the RDMA device of the address that was asked about, or %RDMANODE_NO_DEVICE
 * @port: that device's port
 * @max_name: the longest name of a server
 * @max_message: the longest message
 * @max_data: the most private data
 * @max_window: the largest receive queue, in bytes
 * @max_clients: the most channels of a server, or of its user
 * @max_sends: the most messages on a channel whose receipts are outstanding
 */
struct rdmanode_limits {
	__u32 device;
	__u32 port;
	__u32 max_name;
	__u32 max_message;
	__u32 max_data;
	__u32 max_window;
	__u32 max_clients;
	__u32 max_sends;
};

struct rdmanode_cmd_limits {
	__u32 flags;
	struct rdmanode_addr local; /* one of this host's, or all zeros */
	struct rdmanode_limits limits; /* out */
};

enum rdmanode_state {
	RDMANODE_STATE_IDLE,
	RDMANODE_STATE_LISTENING,
	RDMANODE_STATE_CONNECTING,
	RDMANODE_STATE_REQUESTED,
	RDMANODE_STATE_OPEN,
	RDMANODE_STATE_CLOSING,
	RDMANODE_STATE_ENDED,
};

#define RDMANODE_STATE_NAMES \
	"idle", "listening", "connecting", "requested", "open", "closing", "ended"

#define RDMANODE_INFO_STREAM (1U << 0)
#define RDMANODE_INFO_DIALLED (1U << 1) /* a trunk that this host dialled */
#define RDMANODE_INFO_RANKS 8

/**
 * struct rdmanode_info - an object or a trunk as it is now; what does not apply to its kind is zero
 * @kind: &enum rdmanode_kind
 * @state: &enum rdmanode_state
 * @flags: RDMANODE_INFO_*
 * @id: its number among objects, or among trunks
 * @trunk: the number of a channel's
 * @uid: an object's owner
 * @pid: the process that opened the device for it, or for what it was taken from
 * @local: this end's address
 * @peer: the other end's
 * @device: the RDMA device's index, or %RDMANODE_NO_DEVICE, as within one host
 * @port: the device's port
 * @max_message: the longest message: as agreed or, on a server, the most that it agrees to
 * @window: the receive queue in bytes, likewise
 * @requests: those that wait to be taken
 * @channels: a server's clients, or those on a trunk
 * @sent_messages: those that were accepted for sending; on a trunk, these four count buffers
 * @sent_bytes: their length
 * @received_messages: those that arrived, read or not
 * @received_bytes: their length
 * @unread: the part of the window that messages for the reader take up
 * @unsent: the same for messages that have not left this host
 * @stalls: how often a sender had to wait for credit
 * @rank: of a mesh
 * @size: its number of ranks
 * @awaited: how many ranks its pending collective has yet to hear from
 * @waits_for: the first of those
 * @name: a server's, or a job's
 */
struct rdmanode_info {
	__u16 kind;
	__u16 state;
	__u32 flags;
	__u32 id;
	__u32 trunk;
	__u32 uid;
	__u32 pid;
	struct rdmanode_addr local;
	struct rdmanode_addr peer;
	__u32 device;
	__u32 port;
	__u32 max_message;
	__u32 window;
	__u32 requests;
	__u32 channels;
	__aligned_u64 sent_messages;
	__aligned_u64 sent_bytes;
	__aligned_u64 received_messages;
	__aligned_u64 received_bytes;
	__aligned_u64 unread;
	__aligned_u64 unsent;
	__aligned_u64 stalls;
	__u32 rank;
	__u32 size;
	__u32 awaited;
	__u32 waits_for[RDMANODE_INFO_RANKS];
	struct rdmanode_name name;
};

struct rdmanode_cmd_info {
	__u32 flags;
	__u32 reserved;
	struct rdmanode_info info; /* out */
};

/* Returns how many entries it has filled in. With fewer than @count, the list is at its end. */
struct rdmanode_cmd_list {
	__u32 flags;
	__u32 count;
	__aligned_u64 entries; /* an array of struct rdmanode_info */
	__aligned_u64 cursor; /* in and out; 0 at first */
};

/* Portable between machines. It holds the mesh's secret. */
struct rdmanode_endpoint {
	__u8 bytes[RDMANODE_ENDPOINT_SIZE];
};

/* On handshake, join and submesh: open a channel to a rank only when it is first needed. */
#define RDMANODE_MESH_LAZY (1U << 1)
/* On endpoint and join: the host's other RDMA interfaces are rails too, and routing picks. */
#define RDMANODE_MESH_FIND_RAILS (1U << 2)
/* On join: the root has other addresses, so fail if no host answers at this one. */
#define RDMANODE_MESH_ELSEWHERE (1U << 3)

struct rdmanode_cmd_endpoint {
	__u32 flags;
	__u32 rank;
	__u32 size;
	__u32 max_message;
	struct rdmanode_addr rails[RDMANODE_MAX_RAILS]; /* this rank's; all zeros ends the list */
	struct rdmanode_endpoint endpoint; /* out */
};

struct rdmanode_cmd_gather {
	__u32 flags;
	__u32 count;
	__aligned_u64 endpoints;
	__u32 culprit; /* out, on failure: a rank; for EBADMSG and EPROTONOSUPPORT an index */
	__u32 reserved;
};

struct rdmanode_cmd_join {
	__u32 flags;
	__s32 timeout_ms;
	__u32 rank;
	__u32 size;
	__aligned_u64 generation;
	__aligned_u64 secret;
	__u32 secret_len;
	__u32 max_message;
	struct rdmanode_addr root;
	struct rdmanode_addr rails[RDMANODE_MAX_RAILS]; /* with none, the one that leads to @root */
	struct rdmanode_name job;
	__u32 reserved;
};

struct rdmanode_cmd_collect {
	__u32 flags;
	__s32 timeout_ms;
	__u32 from; /* the rank that broadcasts, or RDMANODE_NO_RANK for an allgather */
	__u32 len; /* of what one rank gives; the same in all */
	__aligned_u64 data;
};

struct rdmanode_cmd_submesh {
	__u32 flags;
	__s32 timeout_ms;
	__u32 count;
	__u32 reserved;
	__aligned_u64 ranks; /* __u32 each; a rank's place here is its rank in the sub-mesh */
	__aligned_u64 serial; /* tells sub-meshes of one list apart */
};

/* The two ends of a pair make their connections in the same order, and each pairs with its like. */
#define RDMANODE_PAIR_FAR (1U << 1) /* to this rank itself: the second QP */

/* The QP is one of the rail's device. */
struct rdmanode_cmd_pair {
	__u32 flags;
	__s32 timeout_ms; /* until it is established */
	__u32 qp_num;
	__u32 data_len;
	__aligned_u64 data;
	__u32 rank;
	__u32 rail;
	struct rdmanode_tuning tuning;
};

#define RDMANODE_MEMBER_DEVICE (1U << 0) /* of this rank's rail */

struct rdmanode_cmd_member {
	__u32 flags;
	__u32 rank; /* in and out: RDMANODE_NO_RANK stands for this one */
	__u32 size; /* out */
	__u32 rail;
	__u32 device; /* out, if asked for */
	__u32 port; /* likewise */
	struct rdmanode_addr rails[RDMANODE_MAX_RAILS]; /* out: zeros while they are not known */
};

#define RDMANODE_IOCTL 0xBD

#define RDMANODE_CMD_QUERY _IOWR(RDMANODE_IOCTL, 0, struct rdmanode_cmd_query)
#define RDMANODE_CMD_STATUS _IOWR(RDMANODE_IOCTL, 1, struct rdmanode_cmd_status)
#define RDMANODE_CMD_WAIT _IOWR(RDMANODE_IOCTL, 2, struct rdmanode_cmd_wait)
#define RDMANODE_CMD_LISTEN _IOWR(RDMANODE_IOCTL, 3, struct rdmanode_cmd_listen)
#define RDMANODE_CMD_SERVE _IOW(RDMANODE_IOCTL, 4, struct rdmanode_cmd_serve)
#define RDMANODE_CMD_TAKE _IOW(RDMANODE_IOCTL, 5, struct rdmanode_cmd_plain)
#define RDMANODE_CMD_RESOLVE _IOW(RDMANODE_IOCTL, 6, struct rdmanode_cmd_resolve)
#define RDMANODE_CMD_CONNECT _IOW(RDMANODE_IOCTL, 7, struct rdmanode_cmd_offer)
#define RDMANODE_CMD_READY _IOW(RDMANODE_IOCTL, 8, struct rdmanode_cmd_plain)
#define RDMANODE_CMD_OPEN _IOW(RDMANODE_IOCTL, 9, struct rdmanode_cmd_open)
#define RDMANODE_CMD_ACCEPT _IOW(RDMANODE_IOCTL, 10, struct rdmanode_cmd_offer)
#define RDMANODE_CMD_REJECT _IOW(RDMANODE_IOCTL, 11, struct rdmanode_cmd_offer)
#define RDMANODE_CMD_SHUTDOWN _IOW(RDMANODE_IOCTL, 12, struct rdmanode_cmd_timed)
#define RDMANODE_CMD_ENDPOINT _IOWR(RDMANODE_IOCTL, 13, struct rdmanode_cmd_endpoint)
#define RDMANODE_CMD_GATHER _IOWR(RDMANODE_IOCTL, 14, struct rdmanode_cmd_gather)
#define RDMANODE_CMD_HANDSHAKE _IOW(RDMANODE_IOCTL, 15, struct rdmanode_cmd_timed)
#define RDMANODE_CMD_JOIN _IOW(RDMANODE_IOCTL, 16, struct rdmanode_cmd_join)
#define RDMANODE_CMD_BARRIER _IOW(RDMANODE_IOCTL, 17, struct rdmanode_cmd_timed)
#define RDMANODE_CMD_LEAVE _IOW(RDMANODE_IOCTL, 18, struct rdmanode_cmd_plain)
#define RDMANODE_CMD_FLUSH _IOW(RDMANODE_IOCTL, 19, struct rdmanode_cmd_plain)
#define RDMANODE_CMD_CLONE _IOW(RDMANODE_IOCTL, 20, struct rdmanode_cmd_plain)
#define RDMANODE_CMD_ROUTE _IOW(RDMANODE_IOCTL, 21, struct rdmanode_cmd_timed)
#define RDMANODE_CMD_DIRECT _IOW(RDMANODE_IOCTL, 22, struct rdmanode_cmd_direct)
#define RDMANODE_CMD_INFO _IOWR(RDMANODE_IOCTL, 23, struct rdmanode_cmd_info)
#define RDMANODE_CMD_STREAM _IOW(RDMANODE_IOCTL, 24, struct rdmanode_cmd_plain)
#define RDMANODE_CMD_LIMITS _IOWR(RDMANODE_IOCTL, 25, struct rdmanode_cmd_limits)
#define RDMANODE_CMD_TERMS _IOW(RDMANODE_IOCTL, 26, struct rdmanode_cmd_terms)
#define RDMANODE_CMD_LIST _IOWR(RDMANODE_IOCTL, 27, struct rdmanode_cmd_list)
#define RDMANODE_CMD_COLLECT _IOW(RDMANODE_IOCTL, 28, struct rdmanode_cmd_collect)
#define RDMANODE_CMD_SUBMESH _IOW(RDMANODE_IOCTL, 29, struct rdmanode_cmd_submesh)
#define RDMANODE_CMD_PAIR _IOW(RDMANODE_IOCTL, 30, struct rdmanode_cmd_pair)
#define RDMANODE_CMD_MEMBER _IOWR(RDMANODE_IOCTL, 31, struct rdmanode_cmd_member)

#endif

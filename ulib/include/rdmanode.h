/* SPDX-License-Identifier: MIT */
/*
 * librdmanode: RDMA connections, message channels and rank meshes. Documentation/library.md is
 * the guide.
 *
 * Calls return 0 or a length, or a negative errno that rdmanode_explain() puts into words. NULL
 * options mean the defaults. A timeout is in milliseconds, or RDMANODE_FOREVER. A call that only
 * waits gives -ETIMEDOUT when its time is up, -EAGAIN if it had none, and -EINTR after a signal
 * handler; it may then be repeated.
 */
#ifndef RDMANODE_H
#define RDMANODE_H

#include <linux/rdmanode.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#ifdef __cplusplus
extern "C" {
#endif

struct ibv_comp_channel;
struct ibv_context;
struct ibv_cq;
struct ibv_mr;
struct ibv_pd;
struct ibv_qp;
struct ibv_srq;
struct ibv_wc;
struct io_uring_sqe;

/* A connection, listener, channel, server, mesh or node. */
struct rdmanode;
/* Registered memory. */
struct rdmanode_region;
/* Runs callbacks for the objects that it watches. */
struct rdmanode_loop;

/**
 * struct rdmanode_result - what the peer said, or why a call failed
 * @status: the peer; after a failure also the phase, the rank and the transport's status
 * @local: this end's address
 * @max_message: the longest message, as agreed
 * @uid: the user of a channel's server
 * @tuning: of a connection, as agreed
 * @padded: the transport added zeros to @data, so @len is not the sender's length
 * @missing: after a timeout among ranks, those that had not come
 * @len: of @data
 * @data: the private data of the peer's request, accept or reject
 * @text: after a failure, one printable line that names the cause
 * @reserved: room to grow
 */
struct rdmanode_result {
	struct rdmanode_status status;
	struct rdmanode_addr local;
	uint32_t max_message;
	uint32_t uid;
	struct rdmanode_tuning tuning;
	uint32_t padded;
	struct rdmanode_missing missing;
	uint64_t reserved[8];
	size_t len;
	uint8_t data[RDMANODE_MAX_DATA];
	char text[320];
};

/* Calls that set the object up or shut it down only start the work; an event ends it. */
#define RDMANODE_NONBLOCK (1U << 0)
/* Open a channel only if the server runs as options.uid. */
#define RDMANODE_REQUIRE_UID (1U << 1)
/* A non-blocking open or direct connect, or the accept of one, may wait for rdmanode_flush(). */
#define RDMANODE_MORE (1U << 2)
/* The peer of this channel, or of this server's channels, may ask for direct connections. */
#define RDMANODE_TAKE_DIRECT (1U << 3)
/* Share the local port with others that say so too, while none of them listens. */
#define RDMANODE_REUSE_ADDRESS (1U << 4)
/* A connection that is taken gets no QP yet: see its device, then call rdmanode_create_qp(). */
#define RDMANODE_QP_LATER (1U << 5)
/* An open keeps trying, until its timeout, while its server has not started. */
#define RDMANODE_WAIT_FOR_SERVER (1U << 6)
/* As RDMANODE_TAKE_DIRECT, and the request of a consumer is taken as its producer. */
#define RDMANODE_TAKE_CONSUMERS (1U << 7)
/* A mesh opens the channel to a rank only when it is first needed. */
#define RDMANODE_LAZY (1U << 8)

/* The window that queues @count messages of @len bytes. */
#define RDMANODE_WINDOW(count, len) ((count) * ((len) + RDMANODE_MESSAGE_OVERHEAD))

/**
 * struct rdmanode_verbs - what a connection's QP is made of; the library makes what is NULL
 * @pd: the protection domain
 * @send_cq: with a CQ of your own, you poll it, and the blocking helpers are not for you
 * @recv_cq: the same as @send_cq, if only that is given
 * @srq: a shared receive queue
 * @qp: a whole QP, in the RESET or INIT state; the rest is then ignored
 * @send_depth: 64
 * @recv_depth: 64
 * @max_buffers: in one scatter list; 4
 * @max_inline: bytes
 *
 * What you give stays yours. The library moves a QP of yours to ERROR, and destroys nothing.
 */
struct rdmanode_verbs {
	struct ibv_pd *pd;
	struct ibv_cq *send_cq;
	struct ibv_cq *recv_cq;
	struct ibv_srq *srq;
	struct ibv_qp *qp;
	uint32_t send_depth;
	uint32_t recv_depth;
	uint32_t max_buffers;
	uint32_t max_inline;
};

/**
 * struct rdmanode_options - settings for a new object; zero means the default
 * @flags: RDMANODE_NONBLOCK and its like
 * @user: a value of your own, which stays on this host; see rdmanode_user()
 * @data: private data for a connect or an open, which goes to the peer
 * @data_len: its length
 * @result: where to put the peer's answer, or the cause of a failure
 * @backlog: how many requests a listener or a server holds
 * @max_message: the longest message on a channel, or between this rank and another
 * @window: how many bytes a channel queues for its reader
 * @uid: see RDMANODE_REQUIRE_UID
 * @barrier_timeout_ms: how long a collective may take before it fails the mesh; 30 minutes
 * @address: this end: an RDMA device, an interface, a subnet, an address or a name. It is the
 *           source of a connection or a channel, or where a server or a rank is reached
 * @peers: the hosts and subnets that a server takes clients from, with commas between them
 * @max_clients: how many of a server's channels may be open here, or waiting to be taken
 * @node: from rdmanode_node(), to share its devices and to be made faster
 * @rail: which of the ranks' addresses rdmanode_mesh_connect() uses
 * @space: the port space of a connection or a listener
 * @tuning: of a connection, or of those that a listener takes
 * @verbs: of a connection
 * @reserved: zero
 */
struct rdmanode_options {
	unsigned int flags;
	uint64_t user;
	const void *data;
	size_t data_len;
	struct rdmanode_result *result;
	uint32_t backlog;
	uint32_t max_message;
	uint32_t window;
	uint32_t uid;
	int barrier_timeout_ms;
	const char *address;
	const char *peers;
	uint32_t max_clients;
	struct rdmanode *node;
	uint32_t rail;
	enum rdmanode_space space;
	struct rdmanode_tuning tuning;
	struct rdmanode_verbs verbs;
	uint64_t reserved[8];
};

/* Any object */

/**
 * rdmanode_node() - make what many objects can share; a program with few needs none
 * @node: gets the node, for options.node; objects may outlive it
 *
 * Its objects need no lookup of /dev/rdmanode, and its connections share one open device and
 * one protection domain for each RDMA device.
 */
int rdmanode_node(struct rdmanode **node);

/**
 * rdmanode_close() - free an object, a region or a loop
 * @object: what to free, or NULL
 *
 * Messages that were accepted are still delivered. Unless the object was shut down, or the mesh
 * left, the peer is then told that this end is gone.
 */
void rdmanode_close(void *object);

/**
 * rdmanode_user() - your own value on an object or a region
 * @object: which one
 */
uint64_t rdmanode_user(const void *object);

/**
 * rdmanode_set_user() - change your own value on an object; it is never sent, unlike private data
 * @object: an object or a region
 * @user: the value
 */
void rdmanode_set_user(void *object, uint64_t user);

/**
 * rdmanode_parent() - the server, listener or channel that an object was taken from, or its mesh
 * @object: the object
 *
 * Return: NULL if there is none, or it has been closed.
 */
struct rdmanode *rdmanode_parent(const struct rdmanode *object);

/**
 * rdmanode_info() - an object's state, addresses, device, terms and counters, as they are now
 * @object: any object
 * @info: gets them
 */
int rdmanode_info(struct rdmanode *object, struct rdmanode_info *info);

/**
 * struct rdmanode_parts - what an object is made of
 * @fd: its descriptor
 * @qp: a connection's QP, or NULL
 * @cq: the CQ that the library made, or NULL
 * @channel: that CQ's completion channel
 * @pd: the PD that the library made, or NULL if it was yours or is shared; with it goes its
 *      context. One that is shared stays open for good
 */
struct rdmanode_parts {
	int fd;
	struct ibv_qp *qp;
	struct ibv_cq *cq;
	struct ibv_comp_channel *channel;
	struct ibv_pd *pd;
};

/**
 * rdmanode_unwrap() - free an object, but for its parts, which become yours
 * @object: the object
 */
struct rdmanode_parts rdmanode_unwrap(struct rdmanode *object);

/**
 * rdmanode_wrap() - make an object of a descriptor of /dev/rdmanode
 * @object: gets the object
 * @fd: which it takes over if this succeeds, and makes non-blocking
 * @options: for a connection, its QP in options.verbs
 */
int rdmanode_wrap(struct rdmanode **object, int fd, const struct rdmanode_options *options);

/**
 * rdmanode_explain() - put an error into words
 * @object: the object whose call failed, or NULL
 * @err: what the call returned
 * @result: gets the text and, if the object has ended, its status
 *
 * Return: @result->text.
 */
const char *rdmanode_explain(struct rdmanode *object, int err, struct rdmanode_result *result);

#define RDMANODE_ADDR_TEXT 80

/**
 * rdmanode_addr_text() - write an address as the calls here read it
 * @addr: the address; a port of 0 is left out
 * @text: room for RDMANODE_ADDR_TEXT bytes
 *
 * Return: @text.
 */
const char *rdmanode_addr_text(const struct rdmanode_addr *addr, char *text);

/**
 * rdmanode_shutdown() - end a connection, or this direction of a channel, cleanly
 * @object: the connection or channel
 * @timeout_ms: how long the peer has to end its side; 0 does not wait for it
 *
 * Return: on a channel, after waiting, 0 only if each side has all that the other sent.
 */
int rdmanode_shutdown(struct rdmanode *object, int timeout_ms);

/* Devices */

/**
 * struct rdmanode_port - one port of an RDMA device, and its limits
 * @device: the device's name
 * @interface: its network interface, or an empty string
 * @transport: "InfiniBand", "RoCE" or "iWARP"
 * @port: the port's number
 * @active: whether its link is up
 * @mtu: the active MTU, in bytes
 * @max_qps: the most QPs on the device
 * @max_queue_depth: the most work requests in a queue
 * @max_transfer: the longest SEND, READ or WRITE
 * @reserved: room to grow
 */
struct rdmanode_port {
	char device[64];
	char interface[16];
	const char *transport;
	uint32_t port;
	uint32_t active;
	uint32_t mtu;
	uint32_t max_qps;
	uint32_t max_queue_depth;
	uint32_t max_transfer;
	uint64_t reserved[8];
};

/**
 * rdmanode_ports() - list the ports of this host's RDMA devices
 * @ports: gets an array, for free()
 *
 * Return: their number.
 */
int rdmanode_ports(struct rdmanode_port **ports);

/**
 * rdmanode_limits() - ask what channels can do
 * @limits: gets the answer. Unless its device is RDMANODE_NO_DEVICE, channels can be served and
 *          opened there, to and from other hosts; within a host they always can
 * @address: as in the options, or NULL for the first address that has a device
 * @result: NULL, or where to put the cause of a failure
 */
int rdmanode_limits(struct rdmanode_limits *limits, const char *address,
		    struct rdmanode_result *result);

/**
 * rdmanode_list() - list this network namespace's trunks, and then its objects
 * @entries: gets an array, for free(). It has other users' objects only for CAP_NET_ADMIN
 *
 * Return: their number.
 */
int rdmanode_list(struct rdmanode_info **entries);

/**
 * rdmanode_module_version() - check that the module is there
 *
 * Return: its RDMANODE_ABI_VERSION, or -ENOPKG.
 */
int rdmanode_module_version(void);

/* Listeners and servers */

/**
 * rdmanode_listen() - take RDMA-CM connections
 * @listener: gets the listener
 * @address: "host:port", "[ip6]:port", or ":port" for every address; port 0 picks one
 * @options: its result gets the address that was bound
 */
int rdmanode_listen(struct rdmanode **listener, const char *address,
		    const struct rdmanode_options *options);

/**
 * rdmanode_serve() - take channels under a name
 * @server: gets the server
 * @name: up to RDMANODE_MAX_NAME bytes
 * @options: whom it serves and where, and the most that a client may ask for
 *
 * Return: -EADDRINUSE if the name is taken in this network namespace.
 */
int rdmanode_serve(struct rdmanode **server, const char *name,
		   const struct rdmanode_options *options);

/**
 * rdmanode_take() - get the oldest request, to accept or reject it
 * @request: gets a connection, with its QP ready for receives, or a channel
 * @from: a listener, a server, or a channel that takes direct connections
 * @options: its result gets the peer's address and private data
 * @timeout_ms: how long to wait for one
 */
int rdmanode_take(struct rdmanode **request, struct rdmanode *from,
		  const struct rdmanode_options *options, int timeout_ms);

/**
 * rdmanode_accept() - accept a request
 * @request: from rdmanode_take()
 * @data: private data
 * @len: its length; more than the transport carries is -EMSGSIZE, and the request stays
 * @timeout_ms: how long a connection's peer has to finish; a channel is open at once
 */
int rdmanode_accept(struct rdmanode *request, const void *data, size_t len, int timeout_ms);

/**
 * rdmanode_reject() - refuse a request, which is then to be closed
 * @request: from rdmanode_take()
 * @data: private data, which the peer gets with -ECONNABORTED
 * @len: its length
 */
int rdmanode_reject(struct rdmanode *request, const void *data, size_t len);

/* Connections */

/**
 * rdmanode_connect() - connect a QP to any RDMA-CM listener
 * @connection: gets the connection
 * @address: "host:port" or "[ip6]:port"
 * @options: private data; its result gets that of the accept or reject
 * @timeout_ms: for all of it
 */
int rdmanode_connect(struct rdmanode **connection, const char *address,
		     const struct rdmanode_options *options, int timeout_ms);

/**
 * rdmanode_connect_direct() - connect a QP to the other end of a channel, with no CM exchange
 * @connection: gets the connection, which ends when the channel does
 * @channel: whose peer was given RDMANODE_TAKE_DIRECT, and takes the request from it
 * @options: private data, of exact length up to RDMANODE_MAX_DIRECT_DATA
 * @timeout_ms: for all of it
 */
int rdmanode_connect_direct(struct rdmanode **connection, struct rdmanode *channel,
			    const struct rdmanode_options *options, int timeout_ms);

/**
 * rdmanode_resolve_address() - the first step of rdmanode_connect(): find the device
 * @connection: gets the connection, which has a context and a PD but no QP yet
 * @address: "host:port" or "[ip6]:port"
 * @options: the source address, the port space and the tuning
 * @timeout_ms: for this step
 */
int rdmanode_resolve_address(struct rdmanode **connection, const char *address,
			     const struct rdmanode_options *options, int timeout_ms);

/**
 * rdmanode_resolve_route() - the second step of rdmanode_connect(): find the route
 * @connection: from rdmanode_resolve_address()
 * @timeout_ms: for this step
 */
int rdmanode_resolve_route(struct rdmanode *connection, int timeout_ms);

/**
 * rdmanode_create_qp() - give a connection its QP now, so that receives can be posted
 * @connection: between the steps, or taken with RDMANODE_QP_LATER
 * @verbs: or NULL for those of its options
 */
int rdmanode_create_qp(struct rdmanode *connection, const struct rdmanode_verbs *verbs);

/**
 * rdmanode_establish() - the last step: connect, making the QP if there is none
 * @connection: after rdmanode_resolve_route()
 * @data: private data
 * @len: its length
 * @result: NULL, or where to put the peer's answer
 * @timeout_ms: for this step
 */
int rdmanode_establish(struct rdmanode *connection, const void *data, size_t len,
		       struct rdmanode_result *result, int timeout_ms);

/**
 * rdmanode_context() - a connection's device, or NULL
 * @connection: the connection, which keeps it
 */
struct ibv_context *rdmanode_context(const struct rdmanode *connection);

/**
 * rdmanode_pd() - a connection's protection domain, that of a mesh's first rail, or NULL
 * @connection: the connection or the mesh, which keeps it
 */
struct ibv_pd *rdmanode_pd(const struct rdmanode *connection);

/**
 * rdmanode_qp() - a connection's QP, or NULL
 * @connection: the connection, which keeps it
 */
struct ibv_qp *rdmanode_qp(const struct rdmanode *connection);

/* Memory */

#define RDMANODE_REMOTE_WRITE (1U << 0)
#define RDMANODE_REMOTE_READ (1U << 1)
#define RDMANODE_REMOTE_ATOMIC (1U << 2)
/* The memory may be read-only: it is never the target of a receive, a READ or a WRITE. */
#define RDMANODE_READ_ONLY (1U << 3)

/* A range of a peer's region. */
struct rdmanode_remote {
	uint64_t address;
	uint64_t len;
	uint32_t key;
};

#define RDMANODE_REMOTE_SIZE 24

/**
 * rdmanode_register() - register memory, for local use unless @access says more
 * @region: gets the region, to be closed before the owner of @pd is
 * @pd: from rdmanode_pd(), or the caller's
 * @memory: its start
 * @len: its length
 * @access: RDMANODE_REMOTE_*, RDMANODE_READ_ONLY
 *
 * Return: -EMLINK if it would pass RLIMIT_MEMLOCK.
 */
int rdmanode_register(struct rdmanode_region **region, struct ibv_pd *pd, void *memory, size_t len,
		      unsigned int access);

/**
 * rdmanode_register_dmabuf() - register part of a dma-buf, such as a GPU's memory
 * @region: gets the region, whose addresses run from @offset
 * @pd: as for rdmanode_register()
 * @fd: the dma-buf, which stays yours
 * @offset: where the part starts in it
 * @len: its length
 * @access: as for rdmanode_register()
 *
 * Return: -EOPNOTSUPP if the device cannot.
 */
int rdmanode_register_dmabuf(struct rdmanode_region **region, struct ibv_pd *pd, int fd,
			     uint64_t offset, size_t len, unsigned int access);

/**
 * rdmanode_wrap_mr() - make a region of an MR of yours, which closing the region leaves alone
 * @region: gets the region
 * @mr: whose addr is the address that work requests use
 */
int rdmanode_wrap_mr(struct rdmanode_region **region, struct ibv_mr *mr);

/**
 * rdmanode_mr() - a region's verbs object
 * @region: the region, which keeps it
 */
struct ibv_mr *rdmanode_mr(const struct rdmanode_region *region);

/**
 * rdmanode_remote() - describe a whole region for a peer
 * @region: the region
 */
struct rdmanode_remote rdmanode_remote(const struct rdmanode_region *region);

/**
 * rdmanode_remote_range() - narrow a remote range
 * @range: gets the part
 * @whole: the range
 * @offset: where the part starts in it
 * @len: the part's length
 *
 * Return: -ERANGE if the part is not within the whole.
 */
int rdmanode_remote_range(struct rdmanode_remote *range, struct rdmanode_remote whole,
			  uint64_t offset, uint64_t len);

/**
 * rdmanode_remote_encode() - write a remote range in a form that any machine reads
 * @bytes: room for RDMANODE_REMOTE_SIZE bytes
 * @remote: the range
 */
void rdmanode_remote_encode(void *bytes, struct rdmanode_remote remote);

/**
 * rdmanode_remote_decode() - read what rdmanode_remote_encode() wrote
 * @remote: gets the range
 * @bytes: its encoding, which anything may follow
 * @len: of @bytes
 *
 * Return: -EBADMSG if it is something else.
 */
int rdmanode_remote_decode(struct rdmanode_remote *remote, const void *bytes, size_t len);

/* Work on a connection's QP */

enum rdmanode_op {
	RDMANODE_SEND,
	RDMANODE_RECV,
	RDMANODE_READ,
	RDMANODE_WRITE,
	/* Completes once every earlier WRITE is in the peer's memory. It needs no buffer. */
	RDMANODE_FLUSH_WRITES,
	RDMANODE_COMPARE_SWAP,
	RDMANODE_FETCH_ADD,
};

/* On a SEND or a WRITE: the immediate goes along, and completes a receive at the peer. */
#define RDMANODE_IMMEDIATE (1U << 0)
/* For rdmanode_rdma_write(): follow it with RDMANODE_FLUSH_WRITES. */
#define RDMANODE_FLUSH (1U << 1)

#define RDMANODE_MAX_BUFFERS 32

/* Part of a local region. */
struct rdmanode_buffer {
	const struct rdmanode_region *region;
	const void *address;
	size_t len;
};

/**
 * struct rdmanode_work - one operation
 * @op: which
 * @flags: RDMANODE_IMMEDIATE
 * @buffers: the local scatter list; for an atomic, the 8 bytes that get the old value
 * @count: of @buffers
 * @remote: for all but SEND and RECV: the range whose start is the target
 * @immediate: in host byte order
 * @compare: what a compare-and-swap expects
 * @operand: what it stores, or what a fetch-and-add adds
 * @tag: returned in the completion, and the wr_id on a CQ of your own
 */
struct rdmanode_work {
	enum rdmanode_op op;
	unsigned int flags;
	const struct rdmanode_buffer *buffers;
	size_t count;
	struct rdmanode_remote remote;
	uint32_t immediate;
	uint64_t compare;
	uint64_t operand;
	uint64_t tag;
};

/**
 * struct rdmanode_completion - how an operation went
 * @tag: its own
 * @error: 0, or a negative errno; after one failure, the QP fails all the rest
 * @flags: RDMANODE_IMMEDIATE if one was received
 * @immediate: that value
 * @len: the bytes that were received; for a datagram, 40 of routing header come first
 * @wc: the struct ibv_wc
 */
struct rdmanode_completion {
	uint64_t tag;
	int error;
	unsigned int flags;
	uint32_t immediate;
	uint32_t len;
	uint64_t wc[6];
};

/**
 * rdmanode_post() - start operations, in order, with as few doorbells as can be
 * @connection: its QP does the work
 * @work: the operations, each of which ends in one completion
 * @count: how many
 *
 * On the library's CQ, an operation may keep its place until rdmanode_complete() has taken it.
 *
 * Return: how many were posted or, if none, why the first was not: -EAGAIN for a full queue,
 * -ERANGE for a range outside its region, -EOPNOTSUPP for what the device lacks.
 */
int rdmanode_post(struct rdmanode *connection, const struct rdmanode_work *work, size_t count);

/**
 * rdmanode_complete() - collect completions
 * @connection: the connection
 * @completions: where they go
 * @count: the most to collect
 * @timeout_ms: how long to wait for the first
 *
 * Return: their number. If the connection ends, all that is posted completes, and then this
 * gives the reason.
 */
int rdmanode_complete(struct rdmanode *connection, struct rdmanode_completion *completions,
		      size_t count, int timeout_ms);

/**
 * rdmanode_completion_fd() - for your loop: readable once rdmanode_complete() has more
 * @connection: the connection
 *
 * Call rdmanode_complete() until it gives -EAGAIN, before you first wait and after each wake-up.
 */
int rdmanode_completion_fd(const struct rdmanode *connection);

/**
 * rdmanode_completion_of() - read a completion that you polled from a CQ of your own
 * @wc: the completion
 */
struct rdmanode_completion rdmanode_completion_of(const struct ibv_wc *wc);

/**
 * rdmanode_run() - do one operation, and wait until it is done
 * @connection: the connection; completions of what else is posted wait for rdmanode_complete()
 * @work: the operation
 * @completion: NULL, or where its completion goes
 * @timeout_ms: after which the QP is stopped, so that the buffers are safe to reuse
 *
 * Return: -EACCES if the peer refused the key, and as for rdmanode_post().
 */
int rdmanode_run(struct rdmanode *connection, const struct rdmanode_work *work,
		 struct rdmanode_completion *completion, int timeout_ms);

/**
 * rdmanode_run_all() - do an operation on each of many connections at once, and wait for all
 * @connections: one for each operation; one may be there several times
 * @work: the operations, which are posted in order
 * @completions: how each went; those behind one that could not be posted get -ECANCELED
 * @count: of all three
 * @timeout_ms: after which the QPs that are not done are stopped
 *
 * Return: the first failure. Either way, every buffer is the caller's again.
 */
int rdmanode_run_all(struct rdmanode *const *connections, const struct rdmanode_work *work,
		     struct rdmanode_completion *completions, size_t count, int timeout_ms);

/**
 * rdmanode_rdma_write() - rdmanode_run(), for a WRITE from one buffer
 * @connection: the connection
 * @to: the remote range
 * @region: the local region that holds @from
 * @from: the bytes
 * @len: how many
 * @flags: RDMANODE_FLUSH, or 0
 * @timeout_ms: as for rdmanode_run()
 */
int rdmanode_rdma_write(struct rdmanode *connection, struct rdmanode_remote to,
			const struct rdmanode_region *region, const void *from, size_t len,
			unsigned int flags, int timeout_ms);

/**
 * rdmanode_rdma_read() - rdmanode_run(), for a READ into one buffer
 * @connection: the connection
 * @from: the remote range
 * @region: the local region that holds @to
 * @to: where the bytes go
 * @len: how many
 * @timeout_ms: as for rdmanode_run()
 */
int rdmanode_rdma_read(struct rdmanode *connection, struct rdmanode_remote from,
		       const struct rdmanode_region *region, void *to, size_t len, int timeout_ms);

/**
 * rdmanode_reply_to() - aim a datagram connection's SENDs at whoever sent a datagram
 * @connection: with no SEND under way
 * @received: the datagram's completion
 * @header: the start of its buffer
 */
int rdmanode_reply_to(struct rdmanode *connection, const struct rdmanode_completion *received,
		      void *header);

/* Channels */

/**
 * rdmanode_open() - open a channel to a server
 * @channel: gets the channel
 * @host: a name or an address
 * @name: the server's
 * @options: private data and terms; its result gets the data of the accept or reject
 * @timeout_ms: for all of it
 */
int rdmanode_open(struct rdmanode **channel, const char *host, const char *name,
		  const struct rdmanode_options *options, int timeout_ms);

/**
 * rdmanode_send() - send one whole message, or none of it
 * @channel: the channel
 * @data: the message
 * @len: its length, which may be 0
 * @timeout_ms: how long to wait for the peer to have room
 */
int rdmanode_send(struct rdmanode *channel, const void *data, size_t len, int timeout_ms);

/**
 * struct rdmanode_message - one message of a batch
 * @data: its bytes
 * @len: their number
 * @rank: on a mesh, the receiver
 * @flags: RDMANODE_RECORD_RECEIPT, on a channel: one event will say whether it arrived
 * @tag: returned in that event
 */
struct rdmanode_message {
	const void *data;
	size_t len;
	uint32_t rank;
	uint16_t flags;
	uint64_t tag;
};

/**
 * rdmanode_send_batch() - send messages in order, each whole or not at all, with few system calls
 * @object: a channel or a mesh
 * @messages: the messages
 * @count: how many
 * @timeout_ms: how long to wait, in all, for the peer to have room
 *
 * Return: how many were accepted or, if none, why the first was not.
 */
int rdmanode_send_batch(struct rdmanode *object, const struct rdmanode_message *messages,
			size_t count, int timeout_ms);

/**
 * rdmanode_recv() - receive one message
 * @channel: the channel
 * @buffer: where it goes
 * @size: of @buffer; a longer message is -EMSGSIZE, and stays
 * @timeout_ms: how long to wait for one
 *
 * Return: its length; after the last one -ESHUTDOWN if the peer shut down, else the failure.
 */
ssize_t rdmanode_recv(struct rdmanode *channel, void *buffer, size_t size, int timeout_ms);

/**
 * rdmanode_set_terms() - lower the terms for one client
 * @request: a channel that was taken, and is not yet accepted
 * @max_message: the longest message, or 0 to leave it
 * @window: the receive queue in bytes, or 0 to leave it
 *
 * Return: -EALREADY on a server or a channel that has started.
 */
int rdmanode_set_terms(struct rdmanode *request, uint32_t max_message, uint32_t window);

/**
 * rdmanode_stream() - make an open channel a stream of bytes, for good
 * @channel: which no loop watches
 *
 * A read gives 0 after the peer's rdmanode_shutdown(), and an error if it went without one.
 *
 * Return: the descriptor, which the channel keeps. It blocks, unless the channel was made with
 * RDMANODE_NONBLOCK, and is close-on-exec.
 */
int rdmanode_stream(struct rdmanode *channel);

/* Producers and consumers */

#define RDMANODE_MAX_CONSUMER_DEPTH 4096

/**
 * rdmanode_consumer() - make a consumer, which the other end of a channel can send buffers to
 * @consumer: gets a connection that takes RDMANODE_RECV alone. The peer hears of each
 *            rdmanode_post(), so post in batches
 * @channel: whose peer was given RDMANODE_TAKE_CONSUMERS, and takes a producer from it
 * @options: options.verbs.recv_depth is the most buffers that it holds
 * @timeout_ms: for all of it
 */
int rdmanode_consumer(struct rdmanode **consumer, struct rdmanode *channel,
		      const struct rdmanode_options *options, int timeout_ms);

/**
 * rdmanode_consumer_id() - the id of a consumer, or of a producer's consumer
 * @object: any object
 *
 * Return: a number that is unique on its channel, or 0 for an object that is neither.
 */
uint32_t rdmanode_consumer_id(const struct rdmanode *object);

/**
 * rdmanode_producer() - find the producer that was taken for one of the peer's consumers
 * @channel: the channel
 * @id: the consumer's
 *
 * Return: a connection that takes RDMANODE_SEND alone, or NULL.
 */
struct rdmanode *rdmanode_producer(const struct rdmanode *channel, uint32_t id);

/**
 * rdmanode_produce() - start to send a buffer to a consumer; it completes on the producer
 * @channel: the channel
 * @id: the consumer's
 * @buffer: registered with the producer's rdmanode_pd(), and not to be changed until then
 * @immediate: for the consumer's completion
 * @tag: for the producer's
 * @timeout_ms: how long to wait for the consumer to post a buffer
 *
 * Return: -EAGAIN while it has none posted, -EOVERFLOW if its next one is too short, -ESRCH for an
 * id that is unknown, and -ENOTCONN for one that has expired. Nothing is sent then.
 */
int rdmanode_produce(struct rdmanode *channel, uint32_t id, struct rdmanode_buffer buffer,
		     uint32_t immediate, uint64_t tag, int timeout_ms);

/* Meshes */

/**
 * struct rdmanode_job - what a rank needs to find the others
 * @name: the same in every rank
 * @root: the host of rank 0, or several addresses of it, with commas between them
 * @rank: from 0 to @size - 1
 * @size: the number of ranks
 * @generation: raised for each restart, so that stragglers of the last run are refused
 * @secret: any bytes; if NULL, $RDMANODE_KEY, or else the key file
 * @secret_len: of @secret
 */
struct rdmanode_job {
	const char *name;
	const char *root;
	uint32_t rank;
	uint32_t size;
	uint64_t generation;
	const void *secret;
	size_t secret_len;
};

/**
 * rdmanode_job_from_env() - read a job from the variables of torchrun, mpiexec or srun
 * @job: gets the job, for free(); RDMANODE_RANK, _SIZE, _JOB, _GENERATION and _ROOT override
 * @result: NULL, or where to name the variable that is missing or wrong
 *
 * Return: -ENODATA if one is missing.
 */
int rdmanode_job_from_env(struct rdmanode_job **job, struct rdmanode_result *result);

/**
 * rdmanode_join() - become a rank of a job, and connect to all the others
 * @mesh: gets the mesh
 * @job: which job and which rank, or NULL for rdmanode_job_from_env()
 * @options: RDMANODE_LAZY, and the rails in its address; its result names the rank at fault
 * @timeout_ms: how long the others have to arrive
 */
int rdmanode_join(struct rdmanode **mesh, const struct rdmanode_job *job,
		  const struct rdmanode_options *options, int timeout_ms);

/**
 * rdmanode_endpoint() - become a rank, of a job that passes endpoints round itself
 * @mesh: gets the mesh, for rdmanode_gather()
 * @rank: from 0 to @size - 1
 * @size: the number of ranks
 * @endpoint: gets what every rank needs, and nobody else should see
 * @options: RDMANODE_LAZY, and the rails to be reached at
 */
int rdmanode_endpoint(struct rdmanode **mesh, uint32_t rank, uint32_t size,
		      struct rdmanode_endpoint *endpoint, const struct rdmanode_options *options);

/**
 * rdmanode_gather() - check the endpoints of all ranks, this one too
 * @mesh: from rdmanode_endpoint(); a failure leaves it as it was
 * @endpoints: in any order
 * @count: how many
 * @result: NULL, or where to name the rank that is at fault
 *
 * Return: -ENODATA if a rank is missing, -EEXIST if repeated, -ERANGE if out of range.
 */
int rdmanode_gather(struct rdmanode *mesh, const struct rdmanode_endpoint *endpoints, size_t count,
		    struct rdmanode_result *result);

/**
 * rdmanode_handshake() - connect to all the ranks that were gathered
 * @mesh: the mesh
 * @timeout_ms: how long the others have to do the same
 */
int rdmanode_handshake(struct rdmanode *mesh, int timeout_ms);

/**
 * rdmanode_send_to() - rdmanode_send(), to a rank
 * @mesh: the mesh
 * @rank: any, this one too
 * @data: the message
 * @len: its length
 * @timeout_ms: how long to wait for that rank to have room
 *
 * Return: -EPIPE if it has left.
 */
int rdmanode_send_to(struct rdmanode *mesh, uint32_t rank, const void *data, size_t len,
		     int timeout_ms);

#define RDMANODE_ANY_RANK RDMANODE_NO_RANK

/**
 * rdmanode_recv_from() - rdmanode_recv(), from a rank
 * @mesh: the mesh
 * @rank: in: the sender, or RDMANODE_ANY_RANK; out: the sender
 * @buffer: where the message goes
 * @size: of @buffer
 * @timeout_ms: how long to wait for one
 *
 * Return: its length, or -ESHUTDOWN if the rank that was asked for has left. In a lazy mesh,
 * -ENOENT if it was gone before any channel reached it, and so may have left or died.
 */
ssize_t rdmanode_recv_from(struct rdmanode *mesh, uint32_t *rank, void *buffer, size_t size,
			   int timeout_ms);

/**
 * rdmanode_barrier() - wait until every rank has entered
 * @mesh: the mesh
 * @timeout_ms: how long to wait; the next call goes on waiting for the same barrier
 *
 * Return: -ETIME if the barrier's own deadline has failed the mesh. On a loop, a timeout of 0 gives
 * -EAGAIN once it has entered, and the event follows.
 */
int rdmanode_barrier(struct rdmanode *mesh, int timeout_ms);

/**
 * rdmanode_allgather() - give every rank the bytes of each
 * @mesh: the mesh
 * @mine: this rank's bytes
 * @len: how many; the same in every rank, and RDMANODE_MAX_COLLECTIVE at most for all together
 * @all: gets @len bytes of each rank, in order
 * @timeout_ms: as for rdmanode_barrier()
 */
int rdmanode_allgather(struct rdmanode *mesh, const void *mine, size_t len, void *all,
		       int timeout_ms);

/**
 * rdmanode_broadcast() - give every rank the bytes of one
 * @mesh: the mesh
 * @from: that rank
 * @buffer: has the bytes there, and gets them elsewhere
 * @len: how many; the same in every rank, and RDMANODE_MAX_COLLECTIVE at most
 * @timeout_ms: as for rdmanode_barrier()
 */
int rdmanode_broadcast(struct rdmanode *mesh, uint32_t from, void *buffer, size_t len,
		       int timeout_ms);

/**
 * rdmanode_submesh() - make a mesh of some ranks, which they alone call for
 * @submesh: gets the mesh, which does not depend on @mesh afterwards
 * @mesh: it may have failed
 * @ranks: the same list in each, this rank among them; the nth becomes rank n
 * @count: of @ranks
 * @options: RDMANODE_LAZY; its result names the ranks that did not come, by their new numbers
 * @timeout_ms: how long the others have to do the same
 */
int rdmanode_submesh(struct rdmanode **submesh, struct rdmanode *mesh, const uint32_t *ranks,
		     size_t count, const struct rdmanode_options *options, int timeout_ms);

/**
 * rdmanode_rank() - this rank's number
 * @mesh: the mesh
 */
uint32_t rdmanode_rank(const struct rdmanode *mesh);

/**
 * rdmanode_size() - the number of ranks
 * @mesh: the mesh
 */
uint32_t rdmanode_size(const struct rdmanode *mesh);

/**
 * rdmanode_rails() - the addresses that a rank has advertised
 * @mesh: the mesh
 * @rank: any
 * @rails: room for RDMANODE_MAX_RAILS
 *
 * Return: their number.
 */
int rdmanode_rails(struct rdmanode *mesh, uint32_t rank, struct rdmanode_addr *rails);

/**
 * rdmanode_rail_pd() - the protection domain of a mesh's connections on a rail
 * @mesh: the mesh, which keeps it
 * @rail: from 0
 *
 * Return: NULL, with errno set, if there is no such rail or it has no RDMA device.
 */
struct ibv_pd *rdmanode_rail_pd(const struct rdmanode *mesh, uint32_t rail);

/**
 * rdmanode_share() - tell every rank of a region, and learn of theirs; it is a collective
 * @mesh: the mesh
 * @region: this rank's, or NULL for an empty range
 * @all: gets a range for each rank
 * @timeout_ms: as for rdmanode_barrier()
 */
int rdmanode_share(struct rdmanode *mesh, const struct rdmanode_region *region,
		   struct rdmanode_remote *all, int timeout_ms);

/**
 * rdmanode_mesh_connect() - connect a QP to each of some ranks, which ask for the same
 * @connections: gets a connection for each, or none; they end when the mesh does
 * @mesh: the mesh
 * @ranks: or NULL for all. Two ranks' nth connections to each other pair up
 * @count: of @ranks
 * @options: the rail, the queue depths and other verbs, the tuning and private data
 * @timeout_ms: for all of it
 *
 * A connection to this very rank receives what it sends, if rdmanode_post() posts the receives.
 */
int rdmanode_mesh_connect(struct rdmanode **connections, struct rdmanode *mesh,
			  const uint32_t *ranks, size_t count,
			  const struct rdmanode_options *options, int timeout_ms);

/**
 * rdmanode_scatter_write() - rdmanode_run_all(), for a WRITE on each connection
 * @connections: the connections
 * @count: how many
 * @to: a remote range for each
 * @from: a buffer for each
 * @flags: RDMANODE_FLUSH, or 0
 * @timeout_ms: as for rdmanode_run_all()
 */
int rdmanode_scatter_write(struct rdmanode *const *connections, size_t count,
			   const struct rdmanode_remote *to, const struct rdmanode_buffer *from,
			   unsigned int flags, int timeout_ms);

/**
 * rdmanode_gather_read() - rdmanode_run_all(), for a READ on each connection
 * @connections: the connections
 * @count: how many
 * @from: a remote range for each
 * @to: a buffer for each
 * @timeout_ms: as for rdmanode_run_all()
 */
int rdmanode_gather_read(struct rdmanode *const *connections, size_t count,
			 const struct rdmanode_remote *from, const struct rdmanode_buffer *to,
			 int timeout_ms);

/**
 * rdmanode_scatter_send() - rdmanode_run_all(), for a SEND on each connection
 * @connections: the connections; it waits until each peer has posted a receive
 * @count: how many
 * @from: a buffer for each
 * @timeout_ms: as for rdmanode_run_all()
 */
int rdmanode_scatter_send(struct rdmanode *const *connections, size_t count,
			  const struct rdmanode_buffer *from, int timeout_ms);

/**
 * rdmanode_multicast_send() - rdmanode_scatter_send(), of one buffer to all
 * @connections: the connections
 * @count: how many
 * @from: the buffer
 * @timeout_ms: as for rdmanode_run_all()
 */
int rdmanode_multicast_send(struct rdmanode *const *connections, size_t count,
			    const struct rdmanode_buffer *from, int timeout_ms);

/**
 * rdmanode_gather_recv() - rdmanode_run_all(), for a receive on each connection
 * @connections: the connections
 * @count: how many
 * @to: a buffer for each
 * @lens: NULL, or where to put the length of each message
 * @timeout_ms: as for rdmanode_run_all()
 */
int rdmanode_gather_recv(struct rdmanode *const *connections, size_t count,
			 const struct rdmanode_buffer *to, size_t *lens, int timeout_ms);

/**
 * rdmanode_leave() - leave cleanly; the others see no failure
 * @mesh: the mesh, which is then to be closed
 */
int rdmanode_leave(struct rdmanode *mesh);

/* Your own loop: epoll, io_uring or plain reads */

/**
 * struct rdmanode_event - a message or an event, pointing into the caller's buffer
 * @type: RDMANODE_MESSAGE, RDMANODE_ESTABLISHED, RDMANODE_END, ...
 * @error: a negative errno in an end or a receipt that is a failure
 * @rank: on a mesh, the sender
 * @user: the object's own value
 * @tag: of a receipt
 * @data: the message, or the peer's private data
 * @len: of @data
 * @report: the details of an event that has them, or NULL
 */
struct rdmanode_event {
	enum rdmanode_record_type type;
	int error;
	uint32_t rank;
	uint64_t user;
	uint64_t tag;
	const void *data;
	size_t len;
	const struct rdmanode_report *report;
};

/* A buffer of this size holds any record but a message. */
#define RDMANODE_EVENT_SIZE (RDMANODE_MAX_DATA + 1024)

/**
 * rdmanode_fd() - an object's descriptor, which is non-blocking and close-on-exec
 * @object: the object, which keeps it
 */
int rdmanode_fd(const struct rdmanode *object);

/**
 * rdmanode_flush() - send, in as few packets as they fit, all that RDMANODE_MORE held back
 * @object: any object
 *
 * Call it before your loop sleeps. Without it they leave with the next heartbeat.
 */
int rdmanode_flush(struct rdmanode *object);

/**
 * rdmanode_next() - take the next message or event
 * @object: any object
 * @event: gets it; the end is given again and again
 * @buffer: for its body, aligned to 8 bytes
 * @size: of @buffer; if it is too small, -EMSGSIZE, and @event->len says what is needed
 * @timeout_ms: how long to wait for one
 */
int rdmanode_next(struct rdmanode *object, struct rdmanode_event *event, void *buffer, size_t size,
		  int timeout_ms);

/**
 * rdmanode_unpack() - step through the records that a read returned
 * @object: what was read; every record must pass through here, as some move its QP
 * @event: gets the next one
 * @records: in and out: where it starts, aligned to 8 bytes
 * @len: in and out: the bytes that are left
 *
 * Return: 1, or 0 when none is left.
 */
int rdmanode_unpack(struct rdmanode *object, struct rdmanode_event *event, const void **records,
		    size_t *len);

/**
 * rdmanode_pack() - add a message to a buffer, so that one write sends many
 * @buffer: where the record goes
 * @size: the room there
 * @head: the message's length and, if wanted, its rank, or its receipt flag and tag
 * @data: the message
 *
 * Return: the record's size, or -EMSGSIZE if there is no room for it.
 */
ssize_t rdmanode_pack(void *buffer, size_t size, struct rdmanode_record head, const void *data);

/**
 * rdmanode_prep_command() - prepare an SQE that runs a command, as an ioctl would
 * @sqe: from the caller's ring; its user_data is left alone
 * @fd: a descriptor of /dev/rdmanode
 * @command: an RDMANODE_CMD_* number
 * @args: its struct, which must last until the completion
 */
void rdmanode_prep_command(struct io_uring_sqe *sqe, int fd, unsigned int command, void *args);

/* The library's loop */

/**
 * struct rdmanode_handlers - callbacks; any may be NULL, and any may close any object
 * @request: accept or reject what the loop has taken, now or later. Without it all are accepted
 * @connected: it is established; on a channel that was accepted here, the event has no report
 * @message: return 0, or -EAGAIN to get this message again, and none after it meanwhile, once the
 *           object is writable or rdmanode_resume() is called
 * @receipt: for a message that asked for one; the event has its tag, and an error or 0
 * @writable: there is room again, after a send or a produce was refused for want of it
 * @shutdown: the peer has sent its last message. Without it, a channel is shut down in turn
 * @disconnected: the last event, after which you close the object. Without it, the loop closes
 *                what it took
 * @consumer: the channel's peer has a new consumer, or one has expired. The loop accepts and
 *            closes producers itself
 * @completion: of work on a connection, a producer or a consumer
 * @other: any other event, such as a barrier's
 * @reserved: zero
 *
 * An event and its data last until the callback returns.
 */
struct rdmanode_handlers {
	void (*request)(struct rdmanode *request, const struct rdmanode_event *event);
	void (*connected)(struct rdmanode *object, const struct rdmanode_event *event);
	int (*message)(struct rdmanode *object, const struct rdmanode_event *event);
	void (*receipt)(struct rdmanode *channel, const struct rdmanode_event *event);
	void (*writable)(struct rdmanode *object);
	void (*shutdown)(struct rdmanode *object, const struct rdmanode_event *event);
	void (*disconnected)(struct rdmanode *object, const struct rdmanode_event *event);
	void (*consumer)(struct rdmanode *channel, uint32_t id, bool expired);
	void (*completion)(struct rdmanode *connection, const struct rdmanode_completion *done);
	void (*other)(struct rdmanode *object, const struct rdmanode_event *event);
	void *reserved[6];
};

/* Use epoll even where io_uring is allowed. */
#define RDMANODE_LOOP_EPOLL (1U << 0)

/**
 * rdmanode_loop() - make a loop, on io_uring or, where that is forbidden, on epoll
 * @loop: gets the loop. Closing it closes what it took, and leaves your other objects open; one
 *        whose events it had read and not yet delivered then gives -ECANCELED
 * @flags: RDMANODE_LOOP_EPOLL, or 0
 */
int rdmanode_loop(struct rdmanode_loop **loop, unsigned int flags);

/**
 * rdmanode_watch() - have a loop run an object's callbacks, until either is closed
 * @loop: the loop
 * @object: which becomes non-blocking. If the loop has it already, its callbacks change
 * @handlers: which must last as long
 * @options: NULL, or how to take its requests. They are watched with the same @handlers, and
 *           have its user value unless these give one
 */
int rdmanode_watch(struct rdmanode_loop *loop, struct rdmanode *object,
		   const struct rdmanode_handlers *handlers,
		   const struct rdmanode_options *options);

/**
 * rdmanode_loop_run() - wait until something has happened, and run its callbacks
 * @loop: the loop
 * @timeout_ms: how long to wait for the first
 *
 * Return: how many ran. As from epoll_wait(), -EINTR may come without a signal handler.
 */
int rdmanode_loop_run(struct rdmanode_loop *loop, int timeout_ms);

/**
 * rdmanode_resume() - have the loop deliver a message that was put off again
 * @object: whose callback put it off
 */
void rdmanode_resume(struct rdmanode *object);

#ifdef __cplusplus
}
#endif

#endif

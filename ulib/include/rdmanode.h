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
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#ifdef __cplusplus
extern "C" {
#endif

struct ibv_context;
struct ibv_mr;
struct ibv_pd;
struct ibv_qp;
struct io_uring_sqe;

/* A connection, listener, channel, server, mesh or node. */
struct rdmanode;
/* Registered memory. */
struct rdmanode_region;

/**
 * struct rdmanode_result - what the peer said, or why a call failed
 * @status: the peer; after a failure also the phase, the rank and the transport's status
 * @local: this end's address
 * @max_message: the longest message, as agreed
 * @uid: the user of a channel's server
 * @padded: the transport added zeros to @data, so @len is not the sender's length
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
	uint32_t padded;
	uint64_t reserved[8];
	size_t len;
	uint8_t data[RDMANODE_MAX_DATA];
	char text[320];
};

/* Calls that set the object up or shut it down only start the work; an event ends it. */
#define RDMANODE_NONBLOCK (1U << 0)
/* Open a channel only if the server runs as options.uid. */
#define RDMANODE_REQUIRE_UID (1U << 1)
/* A non-blocking open, or the accept of what is taken, may wait for rdmanode_flush(). */
#define RDMANODE_MORE (1U << 2)

/**
 * struct rdmanode_options - settings for a new object; zero means the default
 * @flags: RDMANODE_NONBLOCK, RDMANODE_REQUIRE_UID, RDMANODE_MORE
 * @data: private data for a connect or an open
 * @data_len: its length
 * @result: where to put the peer's answer, or the cause of a failure
 * @backlog: how many requests a listener or a server holds
 * @max_message: the longest message on a channel, or between this rank and another
 * @window: how many bytes a channel queues for its reader
 * @uid: see RDMANODE_REQUIRE_UID
 * @barrier_timeout_ms: how long a barrier may take before it fails the mesh; 30 minutes
 * @address: where other ranks reach an endpoint; this host's first RDMA address
 * @node: from rdmanode_node(), to share its devices and to be made faster
 * @pd: the protection domain for a connection's QP, which stays the caller's
 * @reserved: zero
 */
struct rdmanode_options {
	unsigned int flags;
	const void *data;
	size_t data_len;
	struct rdmanode_result *result;
	uint32_t backlog;
	uint32_t max_message;
	uint32_t window;
	uint32_t uid;
	int barrier_timeout_ms;
	const char *address;
	struct rdmanode *node;
	struct ibv_pd *pd;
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
 * rdmanode_close() - free an object or a region
 * @object: what to free, or NULL
 *
 * Messages that were accepted are still delivered. Unless the object was shut down, or the mesh
 * left, the peer is then told that this end is gone.
 */
void rdmanode_close(void *object);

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
 * @options: the backlog, and the most that a client may ask for
 *
 * Return: -EADDRINUSE if the name is taken in this network namespace.
 */
int rdmanode_serve(struct rdmanode **server, const char *name,
		   const struct rdmanode_options *options);

/**
 * rdmanode_take() - get the oldest request, to accept or reject it
 * @request: gets a connection, with its QP ready for receives, or a channel
 * @from: the listener or server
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
 * rdmanode_context() - a connection's device, or NULL
 * @connection: the connection, which keeps it
 */
struct ibv_context *rdmanode_context(const struct rdmanode *connection);

/**
 * rdmanode_pd() - a connection's protection domain, or NULL
 * @connection: the connection, which keeps it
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
 * @access: RDMANODE_REMOTE_WRITE, RDMANODE_REMOTE_READ
 *
 * Return: -EMLINK if it would pass RLIMIT_MEMLOCK.
 */
int rdmanode_register(struct rdmanode_region **region, struct ibv_pd *pd, void *memory, size_t len,
		      unsigned int access);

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

/**
 * rdmanode_rdma_write() - write to the start of a remote range, and wait until it is done
 * @connection: its QP does the work
 * @to: the range
 * @region: the local region that holds @from
 * @from: the bytes
 * @len: how many
 * @flags: zero
 * @timeout_ms: after which the QP is stopped, so that @from is safe to reuse
 *
 * Return: -ERANGE if either side is too short, -EACCES if the peer refused the key.
 */
int rdmanode_rdma_write(struct rdmanode *connection, struct rdmanode_remote to,
			const struct rdmanode_region *region, const void *from, size_t len,
			unsigned int flags, int timeout_ms);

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
 * rdmanode_recv() - receive one message
 * @channel: the channel
 * @buffer: where it goes
 * @size: of @buffer; a longer message is -EMSGSIZE, and stays
 * @timeout_ms: how long to wait for one
 *
 * Return: its length; after the last one -ESHUTDOWN if the peer shut down, else the failure.
 */
ssize_t rdmanode_recv(struct rdmanode *channel, void *buffer, size_t size, int timeout_ms);

/* Meshes */

/**
 * struct rdmanode_job - what a rank needs to find the others
 * @name: the same in every rank
 * @root: the host of rank 0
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
 * rdmanode_join() - become a rank of a job, and connect to all the others
 * @mesh: gets the mesh
 * @job: which job, and which rank
 * @options: its result names the rank that is at fault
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
 * @options: the address to be reached at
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
 * Return: its length, or -ESHUTDOWN if the rank that was asked for has left.
 */
ssize_t rdmanode_recv_from(struct rdmanode *mesh, uint32_t *rank, void *buffer, size_t size,
			   int timeout_ms);

/**
 * rdmanode_barrier() - wait until every rank has entered
 * @mesh: the mesh
 * @timeout_ms: how long to wait; the next call goes on waiting for the same barrier
 *
 * Return: -ETIME if the barrier's own deadline has failed the mesh.
 */
int rdmanode_barrier(struct rdmanode *mesh, int timeout_ms);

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
 * @tag: of a receipt
 * @data: the message, or the peer's private data
 * @len: of @data
 * @report: the details of an event that has them, or NULL
 */
struct rdmanode_event {
	enum rdmanode_record_type type;
	int error;
	uint32_t rank;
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
 * Return: the record's size, or -ENOSPC.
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

#ifdef __cplusplus
}
#endif

#endif

/* SPDX-License-Identifier: MIT */
/* What the library's files share. */
#ifndef RN_INTERNAL_H
#define RN_INTERNAL_H

#include <errno.h>
#include <netdb.h>
#include <rdmanode.h>
#include <stdbool.h>
#include <sys/socket.h>
#include <string.h>

/* The first member of all that rdmanode_close() takes. */
struct rn_handle {
	void (*close)(struct rn_handle *handle);
	uint64_t user;
};

struct rdmanode {
	struct rn_handle handle;
	int fd;
	enum rdmanode_kind kind;
	bool nonblocking;
	uint32_t more; /* RDMANODE_CMD_MORE, or 0 */
	int failure; /* the library's own, which the end reports in place of the kernel's */
	uint32_t max_message;
	uint32_t max_data;
	uint32_t max_reject_data;
	struct rn_connection *connection;
	struct rn_devices *devices; /* a connection's, or those that its connections share */
	/* What it was taken from. The struct stays, closed or not, while it has any @children. */
	struct rdmanode *parent;
	unsigned int children;
	bool closed;
	struct rn_watch *watch;
	bool stream;
	bool takes_consumers;
	uint32_t last_consumer;
	void *producers; /* a tsearch() tree */
	struct rn_mesh *mesh;
};

#define RN_TAKING (RDMANODE_TAKE_DIRECT | RDMANODE_TAKE_CONSUMERS)

/* A timeout that several steps share. */
struct rn_deadline {
	int timeout_ms;
	int64_t start_ms;
};

/* object.c */
const struct rdmanode_options *rn_options(const struct rdmanode_options *options);
int rn_wrap(struct rdmanode **object, int fd, enum rdmanode_kind kind,
	    const struct rdmanode_options *options);
int rn_check_options(const struct rdmanode_options *options);
int rn_create(struct rdmanode **object, enum rdmanode_kind kind,
	      const struct rdmanode_options *options);
int rn_finish(struct rdmanode **object, int err, const struct rdmanode_options *options);
int rn_command(struct rdmanode *object, unsigned long command, void *args);
int rn_why_ended(struct rdmanode *object);
int rn_name(struct rdmanode_name *name, const char *text, struct rdmanode_result *result);
int64_t rn_now_ms(void);
struct rn_deadline rn_deadline(int timeout_ms);
int rn_left(const struct rn_deadline *deadline);
int rn_poll(struct rdmanode *object, short events, const struct rn_deadline *deadline);

static inline uint32_t rn_len32(size_t len)
{
	return len > UINT32_MAX ? UINT32_MAX : (uint32_t)len;
}

/* event.c */
int rn_wait(struct rdmanode *object, struct rdmanode_cmd_wait *wait);
int rn_await(struct rdmanode *object, enum rdmanode_record_type type,
	     struct rdmanode_result *result);

/* text.c */
#define RN_WORD_SIZE (NI_MAXHOST + 1)

int rn_trim(const char **text);
bool rn_next_word(const char **list, char word[RN_WORD_SIZE]);
bool rn_parse_number(uint64_t *number, const char *text, uint64_t most);

/* address.c */
static inline bool rn_is_ip4(const struct rdmanode_addr *addr)
{
	return IN6_IS_ADDR_V4MAPPED((const struct in6_addr *)addr->ip);
}

static inline bool rn_is_unset(const struct rdmanode_addr *addr)
{
	return !memcmp(addr, &(struct rdmanode_addr){}, sizeof(*addr));
}

enum rn_address_form {
	RN_HOST,
	RN_HOST_PORT,
	RN_LISTEN,
	RN_SOURCE,
	RN_SUBNET,
};

#define RN_MAX_ADDRESSES RDMANODE_MAX_SUBNETS

struct rn_addresses {
	int count;
	struct rdmanode_addr addr[RN_MAX_ADDRESSES];
};

typedef int (*rn_start_fn)(struct rdmanode **object, const struct rdmanode_addr *peer,
			   void *context, const struct rdmanode_options *options, int timeout_ms);

int rn_reach(struct rdmanode **object, const struct rn_addresses *found, rn_start_fn start,
	     void *context, enum rdmanode_record_type goal, const struct rdmanode_options *options,
	     int timeout_ms);
int rn_lookup(struct rn_addresses *found, const char *text, enum rn_address_form form,
	      struct rdmanode_result *result);
bool rn_try_next_address(int err);
bool rn_got_through(struct rdmanode *object);
void rn_from_socket(struct rdmanode_addr *addr, const struct sockaddr *socket);

/* local.c */
struct rn_subnets {
	uint32_t count;
	struct rdmanode_subnet list[RDMANODE_MAX_SUBNETS];
};

int rn_subnets_add(struct rn_subnets *subnets, const struct rdmanode_addr *addr, uint32_t bits,
		   struct rdmanode_result *result);
int rn_parse_subnets(struct rn_subnets *subnets, const char *text, struct rdmanode_result *result);
int rn_limits_at(const struct rdmanode_addr *addr, struct rdmanode_limits *limits);
int rn_local_addresses(struct rn_addresses *found, const char *text, enum rn_address_form form,
		       struct rdmanode_result *result);
int rn_source_for(struct rdmanode_addr *source, const struct rn_addresses *own,
		  const struct rdmanode_addr *peer);

/* explain.c */
__attribute__((format(printf, 3, 4))) int rn_fail(struct rdmanode_result *result, int err,
						  const char *format, ...);

__attribute__((format(printf, 2, 3))) void rn_append(struct rdmanode_result *result,
						     const char *format, ...);
void rn_clear_result(struct rdmanode_result *result);
void rn_append_missing(struct rdmanode_result *result);

/* channel.c */
int rn_check_terms(const struct rdmanode_options *options);

/* connection.c */
int rn_connection_attach(struct rdmanode *object, struct rdmanode *parent,
			 const struct rdmanode_options *options);
int rn_connection_event(struct rdmanode *object, const struct rdmanode_event *event);
int rn_connection_offer(struct rdmanode *object, struct rdmanode_cmd_offer *args);
int rn_connect_direct(struct rdmanode **connection, struct rdmanode *channel,
		      int (*prepare)(struct rdmanode *object,
				     const struct rdmanode_options *options),
		      const struct rdmanode_options *options, int timeout_ms);
void rn_connection_abort(struct rdmanode *object, int err);
void rn_connection_stop(struct rdmanode *object);
void rn_connection_free(struct rdmanode *object);
int rn_check_tuning(const struct rdmanode_options *options);

/* consumer.c and flow.c */
int rn_meet_consumer(struct rdmanode *request, const void *data, size_t len);
void rn_flow_free(struct rdmanode *object);
bool rn_flow_revived(struct rdmanode *object);

/* loop/watch.c. Both do nothing to an object that no loop watches. */
enum rn_news {
	RN_READABLE = 1 << 0,
	RN_WRITABLE = 1 << 1,
	RN_COMPLETED = 1 << 2,
	RN_ACCEPTED = 1 << 3,
	RN_RESUMED = 1 << 4,
	RN_REFUSED = 1 << 5,
	RN_HELD = 1 << 6,
};

void rn_watch_note(struct rdmanode *object, enum rn_news news);
void rn_watch_end(struct rdmanode *object);

/* device.c */
int rn_devices_share(struct rn_devices **devices, struct rn_devices **from);
void rn_devices_put(struct rn_devices *devices);

/* mesh/. Those that take a struct rn_mesh do nothing to NULL. */
int rn_mesh_attach(struct rdmanode *object, const struct rdmanode_options *options);
void rn_mesh_collected(struct rn_mesh *mesh);
void rn_mesh_stop(struct rn_mesh *mesh);
void rn_mesh_free(struct rn_mesh *mesh);
int rn_pairing_apply_step(struct rdmanode *object, uint32_t index);
void rn_pairing_stop(struct rdmanode *object);
void rn_pairing_free(struct rdmanode *object);

/* mesh/key.c. The room is for the longest secret, a CRLF, and a byte that shows there is more. */
#define RN_SECRET_ROOM (RDMANODE_MAX_SECRET + 3)

int rn_find_secret(char secret[RN_SECRET_ROOM], struct rdmanode_result *result);

#endif

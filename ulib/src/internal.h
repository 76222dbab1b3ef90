/* SPDX-License-Identifier: MIT */
/* What the library's files share. */
#ifndef RN_INTERNAL_H
#define RN_INTERNAL_H

#include <errno.h>
#include <netdb.h>
#include <rdmanode.h>
#include <stdbool.h>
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
	int barrier_timeout_ms;
	bool in_barrier;
};

/* A timeout that several steps share. */
struct rn_deadline {
	int timeout_ms;
	int64_t start_ms;
};

/* object.c */
const struct rdmanode_options *rn_options(const struct rdmanode_options *options);
int rn_wrap(struct rdmanode **object, int fd, enum rdmanode_kind kind,
	    const struct rdmanode_options *options);
int rn_create(struct rdmanode **object, enum rdmanode_kind kind,
	      const struct rdmanode_options *options);
int rn_finish(struct rdmanode **object, int err, const struct rdmanode_options *options);
int rn_command(struct rdmanode *object, unsigned long command, void *args);
int rn_why_ended(struct rdmanode *object);
int rn_name(struct rdmanode_name *name, const char *text, struct rdmanode_result *result);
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

/* address.c */
enum rn_address_form {
	RN_HOST,
	RN_HOST_PORT,
	RN_LISTEN,
	RN_SOURCE
};

#define RN_MAX_ADDRESSES 8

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
void rn_own_address(struct rdmanode_addr *addr);

/* explain.c */
__attribute__((format(printf, 3, 4))) int rn_fail(struct rdmanode_result *result, int err,
						  const char *format, ...);

/* channel.c */
int rn_check_terms(const struct rdmanode_options *options);

/* connection.c */
int rn_connection_attach(struct rdmanode *object, struct rdmanode *parent,
			 const struct rdmanode_options *options);
int rn_connection_event(struct rdmanode *object, const struct rdmanode_event *event);
int rn_connection_offer(struct rdmanode *object, struct rdmanode_cmd_offer *args);
void rn_connection_stop(struct rdmanode *object);
void rn_connection_free(struct rdmanode *object);
int rn_check_tuning(const struct rdmanode_options *options);

/* device.c */
int rn_devices_share(struct rn_devices **devices, struct rn_devices **from);
void rn_devices_put(struct rn_devices *devices);

/* key.c */
int rn_find_secret(char secret[RDMANODE_MAX_SECRET + 1], struct rdmanode_result *result);

#endif

/* SPDX-License-Identifier: GPL-2.0-only */
/* A connection as a descriptor, for a QP that the program owns; and listeners. */
#ifndef RN_CONNECTION_H
#define RN_CONNECTION_H

#include "cm/cm.h"
#include "queue/backlog.h"

/*
 * The start of each kind of connection. The object has one @ref and cm another, so closing
 * never waits for the peer.
 */
struct rn_connection {
	struct kref ref;
	struct rn_owner *owner;
	struct rn_cm *cm;
	struct rn_object *object; /* NULL once released; cm's lock guards it */
};

/* connection.c */
void *rn_connection_create(struct rn_owner *owner, size_t size, gfp_t gfp);
void rn_connection_free(struct rn_connection *connection);
void rn_connection_put(struct rn_connection *connection);
void rn_connection_show(struct rn_connection *connection, struct rn_object *object);
int rn_connection_report(struct rn_connection *connection, gfp_t gfp);

int rn_connection_route(struct rn_object *object, union rn_cmd *cmd);
int rn_connection_connect(struct rn_object *object, union rn_cmd *cmd);
int rn_connection_ready(struct rn_object *object, union rn_cmd *cmd);
int rn_connection_accept(struct rn_object *object, union rn_cmd *cmd);
int rn_connection_reject(struct rn_object *object, union rn_cmd *cmd);
int rn_connection_shutdown(struct rn_object *object, union rn_cmd *cmd);

/* address.c: connections by address. */
int rn_connection_resolve(struct rn_object *object, union rn_cmd *cmd);
int rn_listener_listen(struct rn_object *object, union rn_cmd *cmd);

#endif

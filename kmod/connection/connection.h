/* SPDX-License-Identifier: GPL-2.0-only */
/* Connections by address, for a QP that the program owns, and their listeners. */
#ifndef RN_CONNECTION_H
#define RN_CONNECTION_H

#include "queue/backlog.h"

struct rn_cm_request;

int rn_connection_resolve(struct rn_object *object, union rn_cmd *cmd);
int rn_connection_connect(struct rn_object *object, union rn_cmd *cmd);
int rn_connection_ready(struct rn_object *object, union rn_cmd *cmd);
int rn_connection_accept(struct rn_object *object, union rn_cmd *cmd);
int rn_connection_reject(struct rn_object *object, union rn_cmd *cmd);
int rn_connection_shutdown(struct rn_object *object, union rn_cmd *cmd);
int rn_listener_listen(struct rn_object *object, union rn_cmd *cmd);

int rn_connection_offer(struct rn_backlog *backlog, const struct rn_cm_request *request);

#endif

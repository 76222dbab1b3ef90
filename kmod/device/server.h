/* SPDX-License-Identifier: GPL-2.0-only */
/* A server as a descriptor. */
#ifndef RN_SERVER_OBJECT_H
#define RN_SERVER_OBJECT_H

#include "queue/object.h"

int rn_server_object_serve(struct rn_object *object, union rn_cmd *cmd);
int rn_server_object_terms(struct rn_object *object, union rn_cmd *cmd);
void rn_seats_leave(struct rn_seats *seats);

#endif

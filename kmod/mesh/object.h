/* SPDX-License-Identifier: GPL-2.0-only */
/* A mesh as a descriptor. */
#ifndef RN_MESH_OBJECT_H
#define RN_MESH_OBJECT_H

#include "queue/object.h"

int rn_mesh_object_endpoint(struct rn_object *object, union rn_cmd *cmd);
int rn_mesh_object_gather(struct rn_object *object, union rn_cmd *cmd);
int rn_mesh_object_handshake(struct rn_object *object, union rn_cmd *cmd);
int rn_mesh_object_join(struct rn_object *object, union rn_cmd *cmd);
int rn_mesh_object_barrier(struct rn_object *object, union rn_cmd *cmd);
int rn_mesh_object_collect(struct rn_object *object, union rn_cmd *cmd);
int rn_mesh_object_member(struct rn_object *object, union rn_cmd *cmd);
int rn_mesh_object_leave(struct rn_object *object, union rn_cmd *cmd);

/* These return a new object. */
int rn_mesh_object_submesh(struct rn_object *object, struct rn_object *made, union rn_cmd *cmd);
int rn_mesh_object_pair(struct rn_object *object, struct rn_object *made, union rn_cmd *cmd);

#endif

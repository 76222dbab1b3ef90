/* SPDX-License-Identifier: MIT */
/* What a fragment in the manual may use without declaring it. */
#include <errno.h>
#include <infiniband/verbs.h>
#include <liburing.h>
#include <rdmanode.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

extern struct rdmanode *c, *ch, *m, *listener, *server;
extern struct rdmanode_loop *loop;
extern struct rdmanode_options o;
extern struct rdmanode_result res;
extern struct rdmanode_region *r;
extern struct rdmanode_remote dst;
extern const char *host;
extern char buf[4096], reply[4096];
extern uint32_t rank, size;
extern ssize_t len;
extern int err;

int echo(struct rdmanode *channel, const struct rdmanode_event *event);

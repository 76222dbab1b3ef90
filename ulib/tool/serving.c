// SPDX-License-Identifier: MIT
/* Keeps count of a listener's or a server's peers, and runs their loop until it is done. */
#include <sys/resource.h>

#include "tool.h"

/* After the last request, how long peers get to finish. */
#define PATIENCE_MS 2000

void count_request(struct rdmanode *request)
{
	struct serving *serving = serving_of(request);

	serving->peers++;
	if (++serving->requests != serving->args->count)
		return;
	rdmanode_close(serving->source);
	serving->source = NULL;
}

/* Closes a peer, after reporting @err if there is one. The end of the source ends it all. */
void drop(struct rdmanode *object, int err)
{
	struct serving *serving = serving_of(object);

	if (err)
		serving->status = fail_on(object, err);
	if (object == serving->source)
		exit(EXIT_FAILURE);
	serving->peers--;
	rdmanode_close(object);
}

int keep_serving(struct serving *serving, const struct rdmanode_handlers *handlers)
{
	int timeout_ms = serving->args->timeout_ms, ret;
	struct rdmanode_loop *loop;
	struct rlimit files;

	if (!getrlimit(RLIMIT_NOFILE, &files)) {
		files.rlim_cur = files.rlim_max;
		setrlimit(RLIMIT_NOFILE, &files);
	}
	rdmanode_set_user(serving->source, (uintptr_t)serving);
	ret = rdmanode_loop(&loop, 0) ?: rdmanode_watch(loop, serving->source, handlers, NULL);
	while ((ret >= 0 || ret == -EINTR) && (serving->source || serving->peers))
		ret = rdmanode_loop_run(loop, serving->source ? timeout_ms : PATIENCE_MS);
	rdmanode_close(loop);
	if (ret == -ETIMEDOUT && serving->source)
		return fail("timed out: nothing came for %g s", timeout_ms / 1e3);
	return ret < 0 && ret != -ETIMEDOUT ? fail_on(NULL, ret) : serving->status;
}

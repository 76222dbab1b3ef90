// SPDX-License-Identifier: GPL-2.0-only
/* The link within one host: each end reads the other's send buffers in place. */
#include <linux/slab.h>

#include "base/addr.h"
#include "base/module.h"
#include "base/status.h"
#include "link/link.h"

struct end {
	struct rn_link link;
	struct pair *pair;
	/* The sender alone moves @sent, and the work alone the next two. */
	unsigned int sent;
	unsigned int delivered;
	unsigned int unreported;
	u32 lens[RN_LINK_SENDS];
	bool quiet[RN_LINK_SENDS];
	u8 buffers[RN_LINK_SENDS][RN_LINK_BUFFER] __aligned(8);
};

struct pair {
	struct work_struct deliver;
	struct work_struct teardown;
	unsigned long closed;
	struct end ends[2];
};

static struct end *end_of(struct rn_link *link)
{
	return container_of(link, struct end, link);
}

static void *next_buffer(struct rn_link *link)
{
	struct end *end = end_of(link);

	return end->buffers[end->sent % RN_LINK_SENDS];
}

static void send(struct rn_link *link, u32 len, bool quiet)
{
	struct end *end = end_of(link);

	end->lens[end->sent % RN_LINK_SENDS] = len;
	end->quiet[end->sent % RN_LINK_SENDS] = quiet;
	/* Publishes the buffer to deliver_from(). */
	smp_store_release(&end->sent, end->sent + 1);
	queue_work(rn_wq, &end->pair->deliver);
}

static void deliver_from(struct end *from, struct rn_link *to)
{
	/* Pairs with send(). What is sent from here on queues the work again. */
	unsigned int sent = smp_load_acquire(&from->sent);

	for (; from->delivered != sent; from->delivered++) {
		unsigned int i = from->delivered % RN_LINK_SENDS;

		to->user->received(to->context, from->buffers[i], from->lens[i]);
		from->unreported++;
		if (from->quiet[i])
			continue;
		from->link.user->sent(from->link.context, from->unreported);
		from->unreported = 0;
	}
}

static void deliver(struct work_struct *work)
{
	struct pair *pair = container_of(work, struct pair, deliver);

	deliver_from(&pair->ends[0], &pair->ends[1].link);
	deliver_from(&pair->ends[1], &pair->ends[0].link);
}

static void close(struct rn_link *link)
{
	struct pair *pair = end_of(link)->pair;

	if (!test_and_set_bit(0, &pair->closed))
		queue_work(rn_wq, &pair->teardown);
}

static void teardown(struct work_struct *work)
{
	struct rdmanode_status status =
		rn_status(-ECONNRESET, RDMANODE_PHASE_ESTABLISHED, &rn_addr_loopback);
	struct pair *pair = container_of(work, struct pair, teardown);
	struct rn_link *a = &pair->ends[0].link, *b = &pair->ends[1].link;

	a->user->down(a->context, &status, NULL, 0);
	b->user->down(b->context, &status, NULL, 0);
	cancel_work_sync(&pair->deliver);
	a->user->released(a->context);
	b->user->released(b->context);
	kvfree(pair);
}

static const struct rn_link_ops ops = { .buffer = next_buffer, .send = send, .close = close };

int rn_memory_link_create(struct rn_link *ends[2])
{
	struct pair *pair = kvzalloc(sizeof(*pair), GFP_KERNEL_ACCOUNT);

	if (!pair)
		return -ENOMEM;
	INIT_WORK(&pair->deliver, deliver);
	INIT_WORK(&pair->teardown, teardown);
	for (int i = 0; i < 2; i++) {
		pair->ends[i].pair = pair;
		pair->ends[i].link.ops = &ops;
		ends[i] = &pair->ends[i].link;
	}
	return 0;
}

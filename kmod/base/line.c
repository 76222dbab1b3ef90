// SPDX-License-Identifier: GPL-2.0-only
#include "base/line.h"
#include "base/module.h"
#include "base/owner.h"

/* A sixteenth of the workqueue's workers. */
#define USER_WORKERS 32

void rn_line_init(struct rn_line *line)
{
	spin_lock_init(&line->lock);
	INIT_LIST_HEAD(&line->waiting);
}

static void advance(struct rn_line *line)
{
	struct rn_errand *next = list_first_entry_or_null(&line->waiting, struct rn_errand, node);

	lockdep_assert_held(&line->lock);
	if (next && line->running < USER_WORKERS) {
		list_del(&next->node);
		line->running++;
		queue_work(rn_connect_wq, &next->work);
	}
}

static void run_errand(struct work_struct *work)
{
	struct rn_errand *errand = container_of(work, struct rn_errand, work);
	struct rn_owner *owner = errand->owner;
	struct rn_line *line = rn_owner_line(owner);

	errand->run(errand);
	spin_lock_bh(&line->lock);
	line->running--;
	advance(line);
	spin_unlock_bh(&line->lock);
	rn_owner_put(owner);
}

void rn_errand_init(struct rn_errand *errand)
{
	INIT_WORK(&errand->work, run_errand);
}

void rn_errand_queue(struct rn_errand *errand, struct rn_owner *owner,
		     void (*run)(struct rn_errand *errand))
{
	struct rn_line *line = rn_owner_line(owner);

	errand->owner = rn_owner_get(owner);
	errand->run = run;
	spin_lock_bh(&line->lock);
	list_add_tail(&errand->node, &line->waiting);
	advance(line);
	spin_unlock_bh(&line->lock);
}

// SPDX-License-Identifier: GPL-2.0-only
/* A rank's alarms, on one timer. */
#include "base/module.h"
#include "mesh/mesh.h"

/* How long before a deadline, at most, the search for the missing ranks begins. */
#define MAX_MARGIN_MS 1000U

/* The timer may run early, so one that is set is left alone: a barrier need not touch it. */
static void wind(struct rn_mesh *mesh, unsigned long when)
{
	unsigned long delay = rn_towards(when), at = jiffies + delay;

	if (mesh->wound && !time_before(at, mesh->wound_for))
		return;
	mesh->wound = true;
	mesh->wound_for = at;
	mod_delayed_work(rn_wq, &mesh->timer, delay);
}

/* Has @alarm ring at @when, unless it is to ring sooner. */
void rn_alarm_by(struct rn_mesh *mesh, enum rn_alarm alarm, unsigned long when)
{
	lockdep_assert_held(&mesh->lock);
	if (mesh->state == RN_MESH_ENDED ||
	    (__test_and_set_bit(alarm, &mesh->alarms) && time_before(mesh->due[alarm], when)))
		return;
	mesh->due[alarm] = when;
	wind(mesh, when);
}

void rn_alarm_in(struct rn_mesh *mesh, enum rn_alarm alarm, u32 ms)
{
	rn_alarm_by(mesh, alarm, jiffies + msecs_to_jiffies(ms));
}

/* INT_MAX stands for ever. */
u32 rn_alarm_left_ms(const struct rn_mesh *mesh, enum rn_alarm alarm)
{
	long left = max_t(long, mesh->due[alarm] - jiffies, 0);

	return min_t(u64, jiffies64_to_msecs(min_t(long, left, INT_MAX)), INT_MAX);
}

/* Someone gives up in @ms, and should learn before then who is missing. */
void rn_alarm_warn(struct rn_mesh *mesh, u32 ms)
{
	if (ms < INT_MAX)
		rn_alarm_in(mesh, RN_ALARM_WARNING, ms - min(ms / 8, MAX_MARGIN_MS));
}

static void ring_while_joining(struct rn_mesh *mesh, enum rn_alarm alarm)
{
	struct rn_verdict verdict;

	if (alarm == RN_ALARM_RETRY) {
		rn_join_knock(mesh);
		return;
	}
	verdict = mesh->rank ? rn_join_timeout(mesh) : rn_root_timeout(mesh);
	rn_mesh_end(mesh, &verdict);
}

static void ring(struct rn_mesh *mesh, enum rn_alarm alarm)
{
	if (mesh->suspect.status.error && alarm != RN_ALARM_RETRY)
		rn_mesh_end(mesh, &mesh->suspect);
	else if (alarm == RN_ALARM_CUTOFF)
		rn_roll_advance(mesh, true);
	else if (mesh->state == RN_MESH_JOINING)
		ring_while_joining(mesh, alarm);
	else if (alarm == RN_ALARM_RETRY)
		rn_edge_retry_all(mesh);
	else if (alarm == RN_ALARM_WARNING)
		rn_roll_call(mesh, NULL, le32_to_cpu(mesh->call.phase),
			     rn_alarm_left_ms(mesh, RN_ALARM_DEADLINE));
	else
		rn_roll_give_up(mesh);
}

void rn_alarm_ring(struct work_struct *work)
{
	struct rn_mesh *mesh = container_of(work, struct rn_mesh, timer.work);

	guard(mutex)(&mesh->lock);
	mesh->wound = false;
	for (int alarm = 0; alarm < RN_ALARMS; alarm++) {
		if (!test_bit(alarm, &mesh->alarms))
			continue;
		if (time_before(jiffies, mesh->due[alarm])) {
			wind(mesh, mesh->due[alarm]);
		} else {
			rn_alarm_clear(mesh, alarm);
			ring(mesh, alarm);
		}
	}
	rn_mesh_advance(mesh);
}

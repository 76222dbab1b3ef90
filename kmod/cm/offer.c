// SPDX-License-Identifier: GPL-2.0-only
/* What a connection may ask for: its tuning, its READ depths and the QP that it names. */
#include <linux/hashtable.h>
#include <rdma/ib_verbs.h>

#include "cm/cm.h"

#define READ_DEPTH 16
#define MAX_RETRIES 7
#define MAX_CODE 31

static DEFINE_HASHTABLE(own_qps, 8);
static DEFINE_SPINLOCK(own_qps_lock);

int rn_cm_check_tuning(const struct rdmanode_tuning *tuning)
{
	if (tuning->set >= 2 * RDMANODE_TUNE_TOS)
		return -EINVAL;
	if (tuning->retries > MAX_RETRIES || tuning->rnr_retries > MAX_RETRIES ||
	    tuning->rnr_timer > MAX_CODE || tuning->ack_timeout > MAX_CODE)
		return -ERANGE;
	return 0;
}

void rn_cm_set_tuning(struct rn_cm *cm, const struct rdmanode_tuning *tuning)
{
	struct rdmanode_tuning *ours = &cm->tuning;

	if (tuning)
		*ours = *tuning;
	if (!(ours->set & RDMANODE_TUNE_READ_DEPTHS)) {
		ours->reads_in = READ_DEPTH;
		ours->reads_out = READ_DEPTH;
	}
	if (!(ours->set & RDMANODE_TUNE_RETRIES))
		ours->retries = MAX_RETRIES;
	if (!(ours->set & RDMANODE_TUNE_RNR_RETRIES))
		ours->rnr_retries = MAX_RETRIES;
	/* Left at 0, a send that finds no receive posted would stall for 655 ms. */
	if (!(ours->set & RDMANODE_TUNE_RNR_TIMER))
		ours->rnr_timer = IB_RNR_TIMER_000_64;
}

/* As many READs as this end wants, the device allows and, once it has spoken, the peer does. */
void rn_cm_read_depths(const struct rn_cm *cm, u8 *reads_in, u8 *reads_out)
{
	bool heard = cm->state > RN_CM_CONNECTING;

	*reads_in = min3(cm->tuning.reads_in, cm->path.max_reads_in,
			 (u8)(heard ? cm->said.reads_in : U8_MAX));
	*reads_out = min3(cm->tuning.reads_out, cm->path.max_reads_out,
			  (u8)(heard ? cm->said.reads_out : U8_MAX));
}

/* Marks the QP as the module's, until the connection is released. */
void rn_cm_own_qp(struct rn_cm *cm, u32 qp_num)
{
	cm->offer.qp_num = qp_num;
	spin_lock_bh(&own_qps_lock);
	hash_add(own_qps, &cm->own_qp, qp_num);
	spin_unlock_bh(&own_qps_lock);
}

void rn_cm_disown_qp(struct rn_cm *cm)
{
	spin_lock_bh(&own_qps_lock);
	hash_del(&cm->own_qp);
	spin_unlock_bh(&own_qps_lock);
}

/* A peer's CM drops a live QP whose number is offered again: no program may name a trunk's. */
static bool names_a_trunk(const struct rn_cm *cm, u32 qp_num)
{
	struct rn_cm *other;

	spin_lock_bh(&own_qps_lock);
	hash_for_each_possible(own_qps, other, own_qp, qp_num)
		if (other->path.device == cm->path.device && other->offer.qp_num == qp_num)
			break;
	spin_unlock_bh(&own_qps_lock);
	return other;
}

/* Checks what a connect or accept would say, and keeps it in cm->offer. */
int rn_cm_make_offer(struct rn_cm *cm, const struct rn_cm_offer *offer)
{
	if (offer->len > rn_cm_max_data(cm))
		return -EMSGSIZE;
	if (offer->qp_num > IB_QPN_MASK || !offer->qp_num)
		return -EINVAL;
	if (hlist_unhashed(&cm->own_qp) && names_a_trunk(cm, offer->qp_num))
		return -EPERM;

	cm->offer.qp_num = offer->qp_num;
	cm->offer.srq = offer->srq;
	cm->offer.len = offer->len;
	memcpy(cm->offer.data, offer->data, offer->len);
	rn_cm_read_depths(cm, &cm->offer.reads_in, &cm->offer.reads_out);
	return 0;
}

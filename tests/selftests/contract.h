/* SPDX-License-Identifier: MIT */
/* Checked traffic, for the tests that put the delivery contract under strain. */
#ifndef CONTRACT_H
#define CONTRACT_H

#include "harness.h"

#define FILLER 1000

/* Both sides send and check @count seeded messages, of up to @limit bytes. */
void trade_messages(struct rdmanode *channel, unsigned int count, size_t limit);
/* Sends until there is no credit, and returns how many that took. */
unsigned int fill_window(struct rdmanode *channel);
void drain_window(struct rdmanode *channel, unsigned int count);
int send_with_receipt(struct rdmanode *channel, uint64_t tag);

#endif

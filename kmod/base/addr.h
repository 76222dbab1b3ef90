/* SPDX-License-Identifier: GPL-2.0-only */
/* Addresses. The module keeps them as the UAPI has them, so one form serves both families. */
#ifndef RN_ADDR_H
#define RN_ADDR_H

#include <linux/rdmanode.h>
#include <linux/socket.h>

struct net;

struct rn_subnets {
	const struct rdmanode_subnet *list;
	u32 count;
};

extern const struct rdmanode_addr rn_addr_loopback;
extern const struct rdmanode_addr rn_addr_any4, rn_addr_any6;

int rn_addr_check(struct rdmanode_addr *addr);
int rn_addr_check_host(struct rdmanode_addr *addr);
void rn_addr_from_wire(struct rdmanode_addr *addr, const u8 *ip, u32 scope);
void rn_addr_to_socket(struct sockaddr_storage *socket, const struct rdmanode_addr *addr);
void rn_addr_from_socket(struct rdmanode_addr *addr, const struct sockaddr_storage *socket);
bool rn_addr_same_host(const struct rdmanode_addr *a, const struct rdmanode_addr *b);
bool rn_addr_same_family(const struct rdmanode_addr *a, const struct rdmanode_addr *b);
bool rn_addr_is_any(const struct rdmanode_addr *addr);
bool rn_addr_is_loopback(const struct rdmanode_addr *addr);
bool rn_addr_is_routed(struct net *net, const struct rdmanode_addr *source,
		       const struct rdmanode_addr *peer);
bool rn_addr_own_ip4(struct net *net, unsigned int index, struct rdmanode_addr *addr);
bool rn_addr_is_local(struct net *net, const struct rdmanode_addr *addr);
bool rn_subnets_hold(const struct rn_subnets *subnets, const u8 *ip);

#endif

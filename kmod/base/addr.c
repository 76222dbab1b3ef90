// SPDX-License-Identifier: GPL-2.0-only
#include <linux/inetdevice.h>
#include <net/addrconf.h>
#include <net/ipv6.h>
#include <net/ipv6_stubs.h>
#include <net/route.h>

#include "base/addr.h"

const struct rdmanode_addr rn_addr_loopback = { .ip = { [10] = 0xff, 0xff, 127, 0, 0, 1 } };
const struct rdmanode_addr rn_addr_any4 = { .ip = { [10] = 0xff, 0xff } };
const struct rdmanode_addr rn_addr_any6;

static const struct in6_addr *ip6(const struct rdmanode_addr *addr)
{
	return (const struct in6_addr *)addr->ip;
}

static bool is_ip4(const struct rdmanode_addr *addr)
{
	return ipv6_addr_v4mapped(ip6(addr));
}

static __be32 ip4(const struct rdmanode_addr *addr)
{
	return ip6(addr)->s6_addr32[3];
}

static bool needs_scope(const struct rdmanode_addr *addr)
{
	return ipv6_addr_type(ip6(addr)) & IPV6_ADDR_LINKLOCAL;
}

/* Checks a program's address, and drops a scope that would give one host two spellings. */
int rn_addr_check(struct rdmanode_addr *addr)
{
	if (!needs_scope(addr))
		addr->scope = 0;
	else if (!addr->scope)
		return -EINVAL;
	return addr->reserved ? -EINVAL : 0;
}

/* The same, for an address that names a host and no port. */
int rn_addr_check_host(struct rdmanode_addr *addr)
{
	if (addr->port)
		return -EINVAL;
	/* As with sockets, the wildcard means this host. */
	if (rn_addr_is_any(addr))
		*addr = rn_addr_loopback;
	return rn_addr_check(addr);
}

/* A scope means nothing to another host, so the receiver supplies its own. */
void rn_addr_from_wire(struct rdmanode_addr *addr, const u8 *ip, u32 scope)
{
	*addr = rn_addr_any6;
	memcpy(addr->ip, ip, sizeof(addr->ip));
	if (needs_scope(addr))
		addr->scope = scope;
}

void rn_addr_to_socket(struct sockaddr_storage *socket, const struct rdmanode_addr *addr)
{
	struct sockaddr_in6 *in6 = (struct sockaddr_in6 *)socket;
	struct sockaddr_in *in = (struct sockaddr_in *)socket;

	memset(socket, 0, sizeof(*socket));
	if (is_ip4(addr)) {
		in->sin_family = AF_INET;
		in->sin_addr.s_addr = ip4(addr);
		in->sin_port = htons(addr->port);
	} else {
		in6->sin6_family = AF_INET6;
		in6->sin6_addr = *ip6(addr);
		in6->sin6_scope_id = addr->scope;
		in6->sin6_port = htons(addr->port);
	}
}

void rn_addr_from_socket(struct rdmanode_addr *addr, const struct sockaddr_storage *socket)
{
	const struct sockaddr_in6 *in6 = (const struct sockaddr_in6 *)socket;
	const struct sockaddr_in *in = (const struct sockaddr_in *)socket;

	*addr = rn_addr_any6;
	if (socket->ss_family == AF_INET) {
		ipv6_addr_set_v4mapped(in->sin_addr.s_addr, (struct in6_addr *)addr->ip);
		addr->port = ntohs(in->sin_port);
	} else if (socket->ss_family == AF_INET6) {
		rn_addr_from_wire(addr, in6->sin6_addr.s6_addr, in6->sin6_scope_id);
		addr->port = ntohs(in6->sin6_port);
	}
}

bool rn_addr_same_host(const struct rdmanode_addr *a, const struct rdmanode_addr *b)
{
	return !memcmp(a->ip, b->ip, sizeof(a->ip)) && a->scope == b->scope;
}

bool rn_addr_same_family(const struct rdmanode_addr *a, const struct rdmanode_addr *b)
{
	return is_ip4(a) == is_ip4(b);
}

bool rn_addr_is_any(const struct rdmanode_addr *addr)
{
	return is_ip4(addr) ? !ip4(addr) : ipv6_addr_any(ip6(addr));
}

bool rn_addr_is_loopback(const struct rdmanode_addr *addr)
{
	return is_ip4(addr) ? ipv4_is_loopback(ip4(addr)) : ipv6_addr_loopback(ip6(addr));
}

bool rn_addr_is_local(struct net *net, const struct rdmanode_addr *addr)
{
	struct net_device *dev;
	bool local;

	if (rn_addr_is_loopback(addr))
		return true;
	if (is_ip4(addr))
		return inet_addr_type(net, ip4(addr)) == RTN_LOCAL;
	if (!IS_ENABLED(CONFIG_IPV6))
		return false;

	rcu_read_lock();
	dev = dev_get_by_index_rcu(net, addr->scope);
	local = (dev || !addr->scope) && ipv6_chk_addr(net, ip6(addr), dev, 0);
	rcu_read_unlock();
	return local;
}

/* Whether routing picks @source to reach @peer. */
bool rn_addr_is_routed(struct net *net, const struct rdmanode_addr *source,
		       const struct rdmanode_addr *peer)
{
	struct flowi6 flow6 = { .daddr = *ip6(peer), .flowi6_oif = peer->scope };
	struct flowi4 flow4 = { .daddr = ip4(peer) };
	struct dst_entry *route;

	if (is_ip4(peer))
		route = (struct dst_entry *)ip_route_output_key(net, &flow4);
	else
		route = ipv6_stub->ipv6_dst_lookup_flow(net, NULL, &flow6, NULL);
	if (IS_ERR(route))
		return false;
	dst_release(route);
	if (is_ip4(peer))
		ipv6_addr_set_v4mapped(flow4.saddr, &flow6.saddr);
	return ipv6_addr_equal(&flow6.saddr, ip6(source));
}

/* The first IPv4 address of the @index'th interface that is up, has one and is not loopback. */
bool rn_addr_own_ip4(struct net *net, unsigned int index, struct rdmanode_addr *addr)
{
	struct net_device *dev;
	__be32 ip = 0;

	rcu_read_lock();
	for_each_netdev_rcu(net, dev) {
		struct in_device *in = __in_dev_get_rcu(dev);
		struct in_ifaddr *first = in ? rcu_dereference(in->ifa_list) : NULL;

		if (first && (dev->flags & (IFF_UP | IFF_LOOPBACK)) == IFF_UP && !index--) {
			ip = first->ifa_local;
			break;
		}
	}
	rcu_read_unlock();
	*addr = rn_addr_any6;
	ipv6_addr_set_v4mapped(ip, (struct in6_addr *)addr->ip);
	return ip;
}

/* Whether any of the subnets holds @ip. None at all hold everything. */
bool rn_subnets_hold(const struct rn_subnets *subnets, const u8 *ip)
{
	for (u32 i = 0; i < subnets->count; i++)
		if (ipv6_prefix_equal((const struct in6_addr *)subnets->list[i].ip,
				      (const struct in6_addr *)ip, subnets->list[i].bits))
			return true;
	return !subnets->count;
}

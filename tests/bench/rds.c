// SPDX-License-Identifier: MIT
/* The peer that is closest in kind: the kernel's reliable datagram sockets, over RDMA. */
#include <arpa/inet.h>

#include "bench.h"

#define PORT 7481

static struct sockaddr_in other;
static int fd;

static struct sockaddr_in address_of(const char *host)
{
	return (struct sockaddr_in){ .sin_family = AF_INET,
				     .sin_port = htons(PORT),
				     .sin_addr.s_addr = inet_addr(host) };
}

static void send_payload(const void *payload, size_t size)
{
	EQUAL(sendto(fd, payload, size, 0, (struct sockaddr *)&other, sizeof(other)), size);
}

static const void *receive_payload(size_t size)
{
	static char inbox[MAX_SIZE];

	EQUAL(recv(fd, inbox, size, 0), size);
	return inbox;
}

double rds_rate(const struct work *work)
{
	static const struct pipe pipe = { send_payload, receive_payload };
	struct sockaddr_in mine = address_of(self);
	char hello = 0;

	other = address_of(peer);
	fd = socket(AF_RDS, SOCK_SEQPACKET, 0);
	OK(bind(fd, (struct sockaddr *)&mine, sizeof(mine)));
	meet();
	/* Its connection is made by the first message, which is not timed. */
	if (at_a)
		send_payload(&hello, 1);
	else
		receive_payload(1);
	return time_messages(&pipe, work->size);
}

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

static const struct pipe *open_pipe(size_t size)
{
	static const struct pipe pipe = { send_payload, receive_payload };
	struct sockaddr_in mine = address_of(self);
	char hello = 0;

	other = address_of(peer);
	fd = socket(AF_RDS, SOCK_SEQPACKET, 0);
	/* A message must fit the socket's buffers. */
	if (size > 65536 &&
	    (setsockopt(fd, SOL_SOCKET, SO_SNDBUFFORCE, &(int){ size }, sizeof(int)) ||
	     setsockopt(fd, SOL_SOCKET, SO_RCVBUFFORCE, &(int){ size }, sizeof(int))))
		stop(EXIT_SKIP, "RDS needs root for messages of this size");
	OK(bind(fd, (struct sockaddr *)&mine, sizeof(mine)));
	meet();
	/* Its connection is made by the first message, which is not timed. */
	if (at_a)
		send_payload(&hello, 1);
	else
		receive_payload(1);
	return &pipe;
}

double rds_rate(const struct work *work)
{
	return time_messages(open_pipe(work->size), work->size);
}

double rds_round_trip(const struct work *work)
{
	return time_round_trips(open_pipe(work->size), work->size);
}

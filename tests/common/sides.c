// SPDX-License-Identifier: MIT
#include <getopt.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "sides.h"

#define PORT "7470"
#define LIMIT_S 300
#define LAST_WORDS_MS 15000

bool at_a = true, in_guests;
const char *self, *peer, *host_a, *host_b;

static struct verdict *verdict; /* shared with a body's processes */
static int listener = -1, control = -1, partner = -1;

void stop(int status, const char *why)
{
	if (partner < 0)
		printf("Bail out! %s\n", why);
	else if (!verdict->why[0])
		snprintf(verdict->why, sizeof(verdict->why), "%s", why);
	exit(status);
}

static void swap_on(int fd, const void *mine, void *theirs, size_t len)
{
	if (send(fd, mine, len, MSG_NOSIGNAL) != (ssize_t)len ||
	    recv(fd, theirs, len, MSG_WAITALL) != (ssize_t)len)
		stop(EXIT_FAILURE, "the other side has stopped");
}

void exchange(const void *mine, void *theirs, size_t len)
{
	swap_on(partner, mine, theirs, len);
}

void meet(void)
{
	char byte = 0;

	exchange(&byte, &byte, 1);
}

/* Connected to side b, or bound at it. */
static int tcp_socket(bool connected)
{
	struct addrinfo *address;
	int fd, one = 1;

	OK(getaddrinfo(host_b, PORT, &(struct addrinfo){ .ai_socktype = SOCK_STREAM }, &address));
	fd = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
	OK(setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &one, sizeof(one)));
	OK(setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &one, sizeof(one)));
	if (connected ? connect(fd, address->ai_addr, address->ai_addrlen) :
			bind(fd, address->ai_addr, address->ai_addrlen)) {
		close(fd);
		fd = -1;
	}
	freeaddrinfo(address);
	return fd;
}

/* Side b may not have started yet. */
static int find_partner(void)
{
	int fd = at_a ? -1 : accept4(listener, NULL, NULL, SOCK_CLOEXEC);

	for (long begun = now_ms(); at_a && now_ms() - begun < PATIENCE; usleep(50000)) {
		fd = tcp_socket(true);
		if (fd >= 0)
			break;
	}
	CHECK(fd >= 0);
	return fd;
}

/* Once the other side's verdict is in, ours is about to end, or is waiting for it in vain. */
static int await_child(pid_t child)
{
	struct pollfd fds[] = { { pidfd_open(child, 0), POLLIN, 0 }, { control, POLLIN, 0 } };
	int status;

	poll(fds, 2, -1);
	if (!poll(fds, 1, LAST_WORDS_MS))
		kill(child, SIGKILL);
	close(fds[0].fd);
	waitpid(child, &status, 0);
	return status;
}

void run_sides(double (*body)(const void *context), const void *context, struct verdict *mine,
	       struct verdict *theirs)
{
	int fd = find_partner(), status;
	pid_t child;

	*verdict = (struct verdict){};
	child = spawn();
	if (!child) {
		partner = fd;
		setpgid(0, 0);
		alarm(LIMIT_S);
		verdict->figure = body(context);
		/* Nothing closes while the other side still needs it. */
		meet();
		exit(EXIT_SUCCESS);
	}
	close(fd);
	status = await_child(child);
	/* This process inherits the orphans, and sees the last of them out. */
	kill(-child, SIGKILL);
	while (waitpid(-child, NULL, 0) > 0)
		;

	*mine = *verdict;
	mine->status = WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_FAILURE;
	if (WIFSIGNALED(status))
		snprintf(mine->why, sizeof(mine->why), "%s", strsignal(WTERMSIG(status)));
	swap_on(control, mine, theirs, sizeof(*mine));
}

bool both_say(bool mine)
{
	bool theirs;

	swap_on(control, &mine, &theirs, sizeof(mine));
	return mine && theirs;
}

bool is_picked(const char *name, char **names)
{
	for (char **part = names; *part; part++)
		if (strstr(name, *part))
			return true;
	return !*names;
}

static void parse(int argc, char **argv)
{
	static const struct option options[] = {
		{ "self", required_argument, NULL, 's' },
		{ "peer", required_argument, NULL, 'p' },
		{ "side", required_argument, NULL, 'S' },
		{ "guests", no_argument, NULL, 'g' },
		{},
	};
	int letter;

	self = "127.0.0.1";
	while ((letter = getopt_long(argc, argv, "", options, NULL)) != -1) {
		if (letter == '?')
			stop(2, "the arguments are [--self IP [--peer IP --side a|b]] [NAME...]");
		self = letter == 's' ? optarg : self;
		peer = letter == 'p' ? optarg : peer;
		at_a = letter == 'S' ? *optarg == 'a' : at_a;
		in_guests |= letter == 'g';
	}
	peer = peer ?: self;
	host_a = at_a ? self : peer;
	host_b = at_a ? peer : self;
}

char **start_sides(int argc, char **argv)
{
	setvbuf(stdout, NULL, _IOLBF, 0);
	parse(argc, argv);
	if (!at_a || !strcmp(self, peer)) {
		listener = tcp_socket(false);
		OK(listen(listener, 2));
	}
	if (!strcmp(self, peer))
		at_a = spawn();

	verdict = mmap(NULL, sizeof(*verdict), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS,
		       -1, 0);
	OK(prctl(PR_SET_CHILD_SUBREAPER, 1));
	control = find_partner();
	return argv + optind;
}

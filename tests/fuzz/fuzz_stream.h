/* tests/fuzz/fuzz_stream.h: a stream that reads a target's input. */
#pragma once
#include "bridge/net/stream.h"
#include <netinet/in.h>
#include <unistd.h>

enum { STREAM_INPUT_MAX = 32 << 10 }; /* It must fit into the socket's buffer. */

/* `peer` gets the other end, which has sent all of `input` and ended; the caller closes it. */
static inline Stream *fuzz_stream(struct event_base *base, Bytes input, int *peer)
{
    int ends[2];

    g_assert_cmpint(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), ==, 0);
    g_assert_cmpint(write(ends[1], input.data, input.size), ==, input.size);
    shutdown(ends[1], SHUT_WR);
    *peer = ends[1];
    return stream_new(base, ends[0], (void *)&(struct sockaddr_in){.sin_family = AF_INET});
}

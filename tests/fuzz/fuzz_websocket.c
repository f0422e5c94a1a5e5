/* The first byte picks the layers and the size of reads. The rest is what the peer sends. */

#include "bridge/net/tunnel.h"
#include "bridge/net/websocket.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/fuzz_stream.h"

enum { AS_CLIENT = 1, BY_PROXY = 2 };

/* An input cannot answer a client's key unless that is always the same. */
void __wrap_randombytes_buf(void *buffer, size_t size) /* NOLINT(*-reserved-identifier,cert-dcl*) */
{
    memset(buffer, 0, size);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    HostPort address = {.host = "localhost", .port = 80, .websocket = true};
    int peer;
    if (size < 1 || size > STREAM_INPUT_MAX)
        return 0;

    struct event_base *base = event_base_new();
    json_auto_t *origins = json_pack("[s]", "https://listed.test");
    Stream *stream = fuzz_stream(base, (Bytes){data + 1, size - 1}, &peer);
    if (data[0] & BY_PROXY)
        stream_push_tunnel(stream, &address, "user:password");
    if (data[0] & AS_CLIENT)
        stream_push_websocket_client(stream, &address);
    else
        stream_push_websocket_server(stream, &address, origins);

    /* Each read takes at least one byte of the input, or ends the stream. */
    size_t room = (size_t)1 << (data[0] >> 2) % 14, reads = 0;
    g_autofree uint8_t *buffer = g_malloc(room);
    for (ssize_t got; (got = stream_read(stream, buffer, room)) >= 0;) {
        g_assert_cmpuint(got, <=, room);
        g_assert_cmpuint(++reads, <=, size);
        if (reads < 8)
            stream_write(stream, buffer, got);
    }
    stream_free(stream);
    event_base_free(base);
    close(peer);
    return 0;
}

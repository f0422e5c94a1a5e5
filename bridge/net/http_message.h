/* bridge/net/http_message.h: reads one HTTP/1 request or response from the bytes of a stream. */
#pragma once
#include "busmodel/base/host_port.h"

enum { HTTP_HEAD_MAX = 32 << 10 };

typedef struct {
    bool complete;
    unsigned status; /* Of a response. */
    bool is_get;     /* Of a request, as is the target. */
    GString *target, *body;
    struct HttpParsing *parsing;
} HttpMessage;

/* With a `body_max` of 0 it ends at its head, as another protocol follows. */
HttpMessage *http_message_new(bool is_request, size_t body_max);
void http_message_free(HttpMessage *message);

/* Takes bytes from the front of `input` until the message is complete. No input stands for the end
 * of the stream. Returns NULL, or what is wrong with the message. */
const char *http_message_feed(HttpMessage *message, Bytes *input);

/* `name` is in lower case. Repeats are joined by commas; NULL if there is none. */
const char *http_message_field(const HttpMessage *message, const char *name);

/* The start of a GET request for `address`, to which the caller adds fields and the empty line. */
GString *http_get_begin(const HostPort *address);

/* bridge/net/http_opening.h: the HTTP exchange with which a layer begins. */
#pragma once
#include "bridge/net/http_message.h"
#include "bridge/net/stream_layer.h"

typedef struct {
    GByteArray *output;    /* Our request or response, until it is written; or NULL. */
    HttpMessage *incoming; /* The peer's; its head alone is read. */
} HttpOpening;

void http_opening_clear(HttpOpening *opening);

/* Takes `text`. */
void http_opening_send(HttpOpening *opening, GString *text);

/* Writes `output`, then reads `incoming`. Returns 1 once both are done, else 0 or -1 as a layer's
 * read does. `peer` names the other side in a failure. */
ssize_t http_opening_advance(HttpOpening *opening, StreamLayer *layer, const char *peer);

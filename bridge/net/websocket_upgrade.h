/* bridge/net/websocket_upgrade.h: the HTTP request and response that start AMQP over WebSocket. */
#pragma once
#include "bridge/net/http_message.h"

/* For a client. `key` gets the random key of the request, for the caller to free. */
GString *upgrade_request(const HostPort *address, char **key);
/* NULL, or why the server did not agree; for the caller to free. */
char *upgrade_check_response(const HttpMessage *response, const char *key);

/* For a listener at `address`, which pages of `origins` (an array, or NULL) may use. `refusal` gets
 * NULL if the response agrees, and otherwise the reason. */
GString *upgrade_response(const HttpMessage *request, const HostPort *address,
                          const json_t *origins, const char **refusal);

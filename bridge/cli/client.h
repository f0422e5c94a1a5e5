/* bridge/cli/client.h: what `send` and `receive` share: one connection with one link. */
#pragma once
#include "bridge/cli/command.h"

typedef struct Client Client;

typedef struct {
    bool sends;
    int timeout_seconds;                               /* The default for --timeout. */
    void (*describe)(Client *client, pn_link_t *link); /* Before it attaches; may be NULL. */
    void (*ready)(Client *client); /* The link is attached, or has new credit or room. */
    void (*delivery)(Client *client, pn_delivery_t *delivery);
    void (*silent)(Client *client); /* Nothing came within the timeout; it must stop the client. */
} ClientCalls;

/* Embedded in its owner, zeroed. */
struct Client {
    const Invocation *invocation;
    const ClientCalls *calls;
    Endpoint endpoint;
    Limits limits;
    bool stopping;

    Network network;
    Connection *connection;
    struct event *timer;
    char *url;
    bool attached, closed;
    GError *error;
};

/* Connects, attaches to the invocation's "address", and runs until the client is stopped. */
bool client_run(Client *client, const Invocation *invocation, const ClientCalls *calls,
                GError **error);

/* These close the connection in good order. The first failure is the one reported. */
void client_stop(Client *client);
void client_fail(Client *client, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* "DESCRIPTION (CONDITION)". */
char *client_describe(const pn_condition_t *condition);

extern const Parameter CLIENT_OPTIONS[];

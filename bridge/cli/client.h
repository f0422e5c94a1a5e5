/* bridge/cli/client.h: what `send` and `receive` share: one connection with one link. */
#pragma once
#include "bridge/amqp/link.h"
#include "bridge/cli/command.h"

typedef struct CliClient CliClient;

typedef struct {
    bool sends;
    int timeout_seconds;              /* The default for --timeout. */
    Terminus source;                  /* For a receiver; the address is filled in. */
    void (*ready)(CliClient *client); /* The link is attached, or has new credit or room. */
    void (*transfer)(CliClient *client, Delivery *delivery, const TransferFrame *frame);
    void (*disposition)(CliClient *client, Delivery *delivery, const Disposition *disposition);
    void (*silent)(
        CliClient *client); /* Nothing came within the timeout; it must stop the client. */
} CliClientCalls;

/* Embedded in its owner, zeroed. */
struct CliClient {
    const Invocation *invocation;
    const CliClientCalls *calls;
    AmqpLink link;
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
bool cli_client_run(CliClient *client, const Invocation *invocation, const CliClientCalls *calls,
                    GError **error);

/* These close the connection in good order. The first failure is the one reported. */
void cli_client_stop(CliClient *client);
void cli_client_fail(CliClient *client, const char *format, ...) G_GNUC_PRINTF(2, 3);

extern const Parameter CLIENT_OPTIONS[];

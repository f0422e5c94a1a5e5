/* bridge/admin/runtime.h: the parts of a running process that operations and the console work on.
 * The server owns them all. */
#pragma once
#include "bridge/amqp/connection.h"
#include "bridge/foreign/foreign_links.h"
#include "bridge/listener/acceptor.h"
#include "config/settings.h"
#include "store/store.h"

typedef struct Runtime {
    struct event_base *base;
    Settings *settings;
    Store *store;
    Broker *broker;  /* NULL while a standby. */
    int64_t started; /* Epoch milliseconds. */

    /* NULL or empty in a standby, and in a command that runs without a server. */
    Network network;
    Acceptor *acceptor;
    ForeignLinks *foreign_links;

    /* Applies a newly loaded file, all or nothing. Takes `settings`. `hosts` are its
     * listener_hosts, resolved; they may be NULL where there is no acceptor. */
    bool (*apply)(struct Runtime *runtime, Settings *settings, HostTable *hosts, GError **error);
} Runtime;

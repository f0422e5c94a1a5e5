/* bridge/net/gate.h: the listeners. A client gets through only after TLS and login, so no AMQP
 * frame of a stranger reaches Proton. */
#pragma once
#include "bridge/net/login.h"
#include "bridge/net/stream.h"
#include "busmodel/broker.h"
#include "config/settings.h"
#include <event2/event.h>

typedef struct Gate Gate;

typedef struct {
    Stream *stream;                   /* Now the callee's. */
    const ListenerSettings *listener; /* Borrowed for the call, like the rest. */
    const char *user;                 /* NULL for an anonymous client. */
    Bytes unread;                     /* What was read past the login, from the AMQP header on. */
} Admission;

typedef struct {
    void (*admit)(void *context, const Admission *admission);
    size_t (*connection_count)(void *context); /* Those admitted and still open. */
    void *context;
} GateCalls;

/* `broker` supplies the users and the limits. */
Gate *gate_new(struct event_base *base, Broker *broker, const GateCalls *calls);
void gate_free(Gate *gate);

/* The password checker, which lives as long as the gate. */
Logins *gate_logins(const Gate *gate);

/* Refuses a listener that the network could reach without login, or that nobody could log in to. */
bool gate_check_listener(const ListenerSettings *listener, bool users_exist, GError **error);

/* Listens as `listeners` (of ListenerSettings, which it refs) says, all or nothing. Sockets that
 * are unchanged stay open, and certificates are read again. */
bool gate_configure(Gate *gate, GPtrArray *listeners, GError **error);

/* bridge/listener/acceptor.h: the listeners. A client gets through only after TLS and login, so no
 * unauthenticated AMQP frame reaches Proton. */
#pragma once
#include "bridge/listener/exposure.h"
#include "bridge/login/login.h"
#include "bridge/net/stream.h"
#include "busmodel/bus/bus.h"
#include <event2/event.h>

typedef struct Acceptor Acceptor;

typedef struct {
    Stream *stream;                   /* Now the callee's. */
    const ListenerSettings *listener; /* Borrowed for the call, like the rest. */
    const Identity *who;
    Bytes unread; /* What was read past the login, from the AMQP header on. */
} AcceptedClient;

typedef struct {
    void (*on_accepted)(void *context, const AcceptedClient *accepted);
    /* Those admitted and still open: of one user, or with NULL all. */
    size_t (*connection_count)(void *context, const char *user);
    void *context;
} AcceptorCalls;

/* `broker` supplies the users and the limits. */
Acceptor *acceptor_new(struct event_base *base, Broker *broker, const AcceptorCalls *calls);
void acceptor_free(Acceptor *acceptor);

/* The password checker, which lives as long as the acceptor. */
Logins *acceptor_logins(const Acceptor *acceptor);

/* Refuses a listener that the network could reach without login, or that nobody could log in to. */
bool acceptor_check_listener(const ListenerSettings *listener, bool login_is_on, GError **error);

/* Listens as `settings` says, all or nothing. `hosts` are its listener_hosts, resolved. Sockets
 * that are unchanged stay open, and certificates are read again. */
bool acceptor_configure(Acceptor *acceptor, const Settings *settings, const HostTable *hosts,
                        GError **error);

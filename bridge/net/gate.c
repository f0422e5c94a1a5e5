#include "bridge/net/gate.h"
#include "bridge/net/handshake.h"
#include "bridge/net/stream_setup.h"
#include "bridge/net/tls.h"
#include "busmodel/access.h"
#include <errno.h>
#include <event2/listener.h>
#include <netdb.h>
#include <openssl/ssl.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    BACKLOG = 4096,
    HANDSHAKES_MAX = 1024,
    HANDSHAKE_GRACE = 2 * G_USEC_PER_SEC, /* Before one may be dropped for a newcomer. */
    PAUSE = 20 * 1000,                    /* Microseconds without accepting. */
    DESCRIPTORS_RESERVED = 32,            /* For the store, links and commands. */
};

/* One listening socket, counted so that it passes from one configuration to the next. */
typedef struct {
    Gate *gate;
    struct evconnlistener *socket;
    const ListenerSettings *listener;
    TlsServer *tls; /* Or NULL. */
} Door;

/* What a door becomes if the whole configuration succeeds. */
typedef struct {
    Door *door;
    const ListenerSettings *listener;
    TlsServer *tls;
} DoorPlan;

struct Gate {
    Lobby lobby;
    GPtrArray *listeners;
    GHashTable *doors; /* By socket address. */
    struct event *resume;
    rlim_t descriptors;
};

static void door_clear(gpointer data)
{
    Door *door = data;

    g_clear_pointer(&door->socket, evconnlistener_free);
    tls_server_free(door->tls);
}

static void door_unref(gpointer door)
{
    g_rc_box_release_full(door, door_clear);
}

static void plan_free(gpointer data)
{
    DoorPlan *plan = data;

    door_unref(plan->door);
    tls_server_free(plan->tls);
    g_free(plan);
}

static void on_resume(evutil_socket_t unused, short what, void *context)
{
    Gate *gate = context;

    EACH_VALUE (Door, door, gate->doors)
        evconnlistener_enable(door->socket);
}

/* Drops a client that is slow to log in, or else leaves newcomers in the backlog for a moment. */
static void make_room(Door *door)
{
    if (handshake_drop_oldest(&door->gate->lobby, HANDSHAKE_GRACE))
        return;
    evconnlistener_disable(door->socket);
    evtimer_add(door->gate->resume, &(struct timeval){.tv_usec = PAUSE});
}

static void on_accept(struct evconnlistener *source, evutil_socket_t socket, struct sockaddr *peer,
                      int size, void *context)
{
    Door *door = context;
    Gate *gate = door->gate;

    /* Descriptors are given out lowest first, so a high one shows that few are left. */
    if ((rlim_t)socket + DESCRIPTORS_RESERVED >= gate->descriptors) {
        g_warning("refused a client on %s: out of file descriptors (the limit is %ju)",
                  door->listener->url, (uintmax_t)gate->descriptors);
        close(socket);
        make_room(door);
        return;
    }
    SSL *tls = door->tls ? tls_server_session(door->tls) : NULL;
    /* IBM's Java client offers TLS 1.3 but cannot read it. */
    if (tls && door->listener->mqlight)
        SSL_set_max_proto_version(tls, TLS1_2_VERSION);
    handshake_start(&gate->lobby, stream_new(gate->lobby.base, socket, peer, tls), gate->listeners,
                    door->listener);
    if (gate->lobby.handshakes.length >= HANDSHAKES_MAX)
        make_room(door);
}

static void on_accept_error(struct evconnlistener *source, void *context)
{
    Door *door = context;

    g_warning("cannot accept clients on %s: %s", door->listener->url, g_strerror(errno));
    make_room(door);
}

static rlim_t raise_descriptor_limit(void)
{
    struct rlimit limit;

    getrlimit(RLIMIT_NOFILE, &limit);
    struct rlimit raised = {limit.rlim_max, limit.rlim_max};
    return setrlimit(RLIMIT_NOFILE, &raised) == 0 ? raised.rlim_cur : limit.rlim_cur;
}

Gate *gate_new(struct event_base *base, Broker *broker, const GateCalls *calls)
{
    Gate *gate = g_new(Gate, 1);

    *gate = (Gate){
        .lobby = {.base = base,
                  .broker = broker,
                  .logins = logins_new(base, broker),
                  .calls = *calls},
        .listeners = g_ptr_array_new(),
        .doors = name_table_new(g_free, door_unref),
        .resume = evtimer_new(base, on_resume, gate),
        .descriptors = raise_descriptor_limit(),
    };
    return gate;
}

void gate_free(Gate *gate)
{
    if (gate == NULL)
        return;
    while (handshake_drop_oldest(&gate->lobby, 0))
        continue;
    g_hash_table_unref(gate->doors);
    g_ptr_array_unref(gate->listeners);
    event_free(gate->resume);
    logins_free(gate->lobby.logins);
    g_free(gate);
}

Logins *gate_logins(const Gate *gate)
{
    return gate->lobby.logins;
}

bool gate_check_listener(const ListenerSettings *listener, bool users_exist, GError **error)
{
    if (host_port_is_loopback(&listener->address))
        return true;
    if (listener->anonymous)
        return bus_fail(error, BUS_ERROR_NOT_ALLOWED,
                        "a listener that is not on loopback needs login: remove 'anonymous'");
    if (!listener->address.tls)
        return bus_fail(error, BUS_ERROR_NOT_ALLOWED,
                        "a listener that is not on loopback needs login, and login needs TLS: use "
                        "amqps:// with certificate_file and key_file, or listen on 127.0.0.1");
    if (!users_exist)
        return bus_fail(error, BUS_ERROR_NOT_ALLOWED,
                        "a listener that is not on loopback needs login, and no user exists: run "
                        "'busbridge user add NAME', or listen on 127.0.0.1");
    return true;
}

/* A reference to the door at `address`, opened if need be; or NULL with errno set. */
static Door *door_at(Gate *gate, const char *key, const struct addrinfo *address)
{
    Door *door = g_hash_table_lookup(gate->doors, key);
    if (door)
        return g_rc_box_acquire(door);

    door = g_rc_box_new0(Door);
    door->gate = gate;
    door->socket =
        evconnlistener_new_bind(gate->lobby.base, on_accept, door,
                                LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC | LEV_OPT_REUSEABLE,
                                BACKLOG, address->ai_addr, (int)address->ai_addrlen);
    if (door->socket == NULL) {
        int cause = errno;
        door_unref(door);
        errno = cause;
        return NULL;
    }
    evconnlistener_set_error_cb(door->socket, on_accept_error);
    return door;
}

/* A name may have addresses that this machine lacks, as localhost has without IPv6. */
static bool plan_doors(Gate *gate, const ListenerSettings *listener,
                       const struct addrinfo *addresses, GHashTable *plans, GError **error)
{
    guint before = g_hash_table_size(plans);
    int cause = 0;

    for (const struct addrinfo *address = addresses; address; address = address->ai_next) {
        g_autofree char *key = socket_address_text(address->ai_addr);
        const DoorPlan *earlier = g_hash_table_lookup(plans, key);
        if (earlier && earlier->listener == listener)
            continue;
        if (earlier)
            return bus_fail(error, BUS_ERROR_IN_USE, "another listener has %s", key);

        Door *door = door_at(gate, key, address);
        if (door == NULL) {
            cause = errno;
            if (cause == EADDRNOTAVAIL || cause == EAFNOSUPPORT)
                continue;
            return bus_fail(error, BUS_ERROR_SYSTEM, "%s", g_strerror(cause));
        }
        DoorPlan *plan = g_memdup2(&(DoorPlan){door, listener, NULL}, sizeof *plan);
        g_hash_table_insert(plans, g_steal_pointer(&key), plan);
        if (listener->address.tls && !(plan->tls = tls_server_new(&listener->tls, error)))
            return false;
    }
    return g_hash_table_size(plans) > before ||
           bus_fail(error, BUS_ERROR_SYSTEM, "%s", g_strerror(cause));
}

static bool plan_listener(Gate *gate, const ListenerSettings *listener, GHashTable *plans,
                          GError **error)
{
    if (!gate_check_listener(listener, access_enforced(gate->lobby.broker), error))
        return false;

    g_autofree char *port = g_strdup_printf("%d", listener->address.port);
    struct addrinfo *addresses;
    int failure = getaddrinfo(listener->address.host, port,
                              &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &addresses);
    if (failure)
        return bus_fail(error, BUS_ERROR_SYSTEM, "%s", gai_strerror(failure));
    bool planned = plan_doors(gate, listener, addresses, plans, error);
    freeaddrinfo(addresses);
    return planned;
}

bool gate_configure(Gate *gate, GPtrArray *listeners, GError **error)
{
    g_autoptr(GHashTable) plans = name_table_new(g_free, plan_free);

    for (guint i = 0; i < listeners->len; i++) {
        const ListenerSettings *listener = listeners->pdata[i];
        if (!plan_listener(gate, listener, plans, error)) {
            g_prefix_error(error, "cannot listen on %s: ", listener->url);
            return false;
        }
    }

    GHashTableIter at;
    gpointer key;
    gpointer value;
    g_hash_table_remove_all(gate->doors);
    for (g_hash_table_iter_init(&at, plans); g_hash_table_iter_next(&at, &key, &value);) {
        DoorPlan *plan = value;
        tls_server_free(plan->door->tls);
        plan->door->tls = g_steal_pointer(&plan->tls);
        plan->door->listener = plan->listener;
        g_hash_table_insert(gate->doors, g_strdup(key), g_rc_box_acquire(plan->door));
    }
    g_ptr_array_ref(listeners);
    g_ptr_array_unref(gate->listeners);
    gate->listeners = listeners;
    return true;
}

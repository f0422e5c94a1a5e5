/* tests/bench/loadgen/socket.c: one AMQP connection to loopback, with one session. */
#include "tests/bench/loadgen/load.h"
#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <proton/sasl.h>
#include <unistd.h>

enum { FRAME_SIZE = 128 << 10, READS_PER_EVENT = 8 };

static void fail_with(const char *what, pn_condition_t *condition)
{
    const char *name = pn_condition_get_name(condition);
    const char *description = pn_condition_get_description(condition);
    load_fail("%s: %s %s", what, name ? name : "no reason", description ? description : "");
}

static void handle_event(Socket *socket, pn_event_t *event)
{
    Link *link;
    switch (pn_event_type(event)) {
    case PN_DELIVERY:
        link = pn_link_get_context(pn_delivery_link(pn_event_context(event)));
        link->on_delivery(link, pn_event_context(event));
        break;
    case PN_LINK_FLOW:
        link = pn_link_get_context(pn_event_context(event));
        if (link->on_credit)
            link->on_credit(link);
        break;
    case PN_SESSION_REMOTE_OPEN:
    case PN_LINK_REMOTE_OPEN:
        socket->load->awaited--;
        break;
    case PN_LINK_REMOTE_CLOSE:
    case PN_LINK_REMOTE_DETACH:
        fail_with("the broker detached a link", pn_link_remote_condition(pn_event_link(event)));
        break;
    case PN_SESSION_REMOTE_CLOSE:
        if (!socket->closing)
            fail_with("the broker ended the session", pn_session_remote_condition(socket->session));
        pn_connection_close(socket->driver.connection);
        break;
    case PN_CONNECTION_REMOTE_CLOSE:
        if (!socket->closing)
            fail_with("the broker closed",
                      pn_connection_remote_condition(socket->driver.connection));
        socket->load->awaited--;
        event_del(socket->readable);
        break;
    case PN_TRANSPORT_ERROR:
        fail_with("the connection failed", pn_transport_condition(socket->driver.transport));
        break;
    default:
        break;
    }
}

static void handle_events(Socket *socket)
{
    for (pn_event_t *event; (event = pn_connection_driver_next_event(&socket->driver));)
        handle_event(socket, event);
}

/* The result of a read or write, as a count of bytes: 0 when it would block. */
static size_t transferred(Socket *socket, ssize_t result)
{
    if (result > 0)
        return result;
    int tls_error = socket->tls ? SSL_get_error(socket->tls, (int)result) : SSL_ERROR_NONE;
    if (tls_error == SSL_ERROR_WANT_READ || tls_error == SSL_ERROR_WANT_WRITE ||
        (result < 0 && !socket->tls && errno == EAGAIN))
        return 0;
    load_fail("the connection was lost");
}

static void on_readable(evutil_socket_t fd, short what, void *data)
{
    Socket *socket = data;
    SSL *tls = socket->tls;
    for (int reads = 0; reads < READS_PER_EVENT || (tls && SSL_has_pending(tls)); reads++) {
        pn_rwbytes_t room = pn_connection_driver_read_buffer_sized(&socket->driver, FRAME_SIZE);
        if (room.size == 0 || pn_connection_driver_read_closed(&socket->driver))
            break;
        size_t size = transferred(socket, tls ? SSL_read(tls, room.start, (int)room.size)
                                              : read(fd, room.start, room.size));
        if (size == 0)
            break;
        pn_connection_driver_read_done(&socket->driver, size);
        handle_events(socket);
        if (!tls && size < room.size)
            break;
    }
    socket_touch(socket);
}

static void on_writable(evutil_socket_t fd, short what, void *data)
{
    Socket *socket = data;
    socket->is_blocked = false;
    socket_touch(socket);
}

static void flush(Socket *socket)
{
    while (!socket->is_blocked) {
        pn_bytes_t output = pn_connection_driver_write_buffer(&socket->driver);
        if (output.size == 0)
            break;
        SSL *tls = socket->tls;
        size_t size = transferred(socket, tls ? SSL_write(tls, output.start, (int)output.size)
                                              : write(socket->fd, output.start, output.size));
        pn_connection_driver_write_done(&socket->driver, size);
        if (size == 0) {
            socket->is_blocked = true;
            event_add(socket->writable, NULL);
        }
    }
    handle_events(socket);
}

void socket_touch(Socket *socket)
{
    if (!socket->is_unflushed)
        g_queue_push_tail_link(&socket->load->unflushed, &socket->unflushed);
    socket->is_unflushed = true;
}

void sockets_flush(Load *load)
{
    for (GList *item; (item = g_queue_pop_head_link(&load->unflushed));) {
        Socket *socket = item->data;
        socket->is_unflushed = false;
        flush(socket);
    }
}

/* The broker is the benchmark's own, on loopback, so its certificate goes unchecked. */
static SSL *start_tls(int fd)
{
    SSL_CTX *context = SSL_CTX_new(TLS_client_method());
    SSL *tls = SSL_new(context);
    SSL_CTX_free(context);
    SSL_set_mode(tls, SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
    SSL_set_read_ahead(tls, 1);
    SSL_set_default_read_buffer_len(tls, FRAME_SIZE);
    SSL_set_fd(tls, fd);
    if (SSL_connect(tls) != 1)
        load_fail("the TLS handshake failed");
    return tls;
}

static int dial(int port)
{
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof address) != 0)
        load_fail("cannot connect to port %d: %s", port, g_strerror(errno));
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    return fd;
}

Socket *socket_open(Load *load, int port, bool tls)
{
    Socket *socket = g_new0(Socket, 1);
    socket->load = load;
    socket->unflushed.data = socket;
    socket->fd = dial(port);
    socket->tls = tls ? start_tls(socket->fd) : NULL;
    evutil_make_socket_nonblocking(socket->fd);
    socket->readable = event_new(load->base, socket->fd, EV_READ | EV_PERSIST, on_readable, socket);
    socket->writable = event_new(load->base, socket->fd, EV_WRITE, on_writable, socket);
    event_add(socket->readable, NULL);

    pn_connection_driver_init(&socket->driver, NULL, NULL);
    pn_transport_set_max_frame(socket->driver.transport, FRAME_SIZE);
    pn_sasl_allowed_mechs(pn_sasl(socket->driver.transport), "ANONYMOUS");
    g_autofree char *container = g_strdup_printf("loadgen-%d-%u", getpid(), load->sockets->len);
    pn_connection_set_container(socket->driver.connection, container);
    pn_connection_open(socket->driver.connection);
    socket->session = pn_session(socket->driver.connection);
    pn_session_open(socket->session);
    handle_events(socket);

    load->awaited++;
    g_ptr_array_add(load->sockets, socket);
    socket_touch(socket);
    return socket;
}

pn_terminus_t *socket_add_link(Socket *socket, Link *link, bool sending, const char *address,
                               const char *capability)
{
    /* The same in every run, so that a durable subscription is resumed. */
    static unsigned link_count;
    g_autofree char *name = g_strdup_printf("link-%u", link_count++);
    link->socket = socket;
    link->link = (sending ? pn_sender : pn_receiver)(socket->session, name);
    pn_link_set_context(link->link, link);
    pn_terminus_t *remote = (sending ? pn_link_target : pn_link_source)(link->link);
    pn_terminus_set_address(remote, address);
    pn_terminus_set_address((sending ? pn_link_source : pn_link_target)(link->link), name);
    if (capability)
        pn_data_put_symbol(pn_terminus_capabilities(remote),
                           pn_bytes(strlen(capability), capability));
    socket->load->awaited++;
    socket_touch(socket);
    return remote;
}

/* The session ends first: RabbitMQ can lose the last acknowledgements to a bare close. */
void socket_close(Socket *socket)
{
    socket->closing = true;
    pn_session_close(socket->session);
    socket->load->awaited++;
    socket_touch(socket);
}

void socket_free(void *data)
{
    Socket *socket = data;
    event_free(socket->readable);
    event_free(socket->writable);
    pn_connection_driver_destroy(&socket->driver);
    SSL_free(socket->tls);
    close(socket->fd);
    g_free(socket);
}

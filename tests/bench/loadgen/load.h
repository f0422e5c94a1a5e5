/* tests/bench/loadgen/load.h: a load generator for any AMQP 1.0 broker on loopback. One thread.
 *
 * It reads a JSON plan (see main.c) and checks the count, order and content of all that arrives.
 * It shares the processor with the broker, so messages are encoded once and only patched. */
#pragma once
#include "busmodel/message/wire.h"
#include <event2/event.h>
#include <openssl/ssl.h>
#include <proton/connection_driver.h>
#include <proton/engine.h>

#define NANOSECONDS INT64_C(1000000000)

/* Ends every body. A stream is one sender's messages with one key and priority: it must arrive
 * in order and without gaps. */
typedef struct {
    uint64_t sequence;
    int64_t sent; /* Monotonic nanoseconds, or 0 if its latency is not wanted. */
    uint32_t stream, size, key, priority;
} Stamp;

typedef struct {
    struct event_base *base;
    GPtrArray *sockets, *senders, *receivers;
    GQueue unflushed; /* Sockets. */
    GQueue ready;     /* Senders that could send now. */

    int64_t in_flight_max; /* Sends without an outcome, over all senders. */
    int64_t lead_max;      /* Sends not yet received. */
    int64_t send_max;      /* In all. */
    int64_t receive_max;
    int copies; /* Deliveries due for each send: 0 when filling a queue, more with fan-out. */

    bool sending;
    int64_t awaited; /* Attaches or closes without an answer. */
    int64_t sent, in_flight, received, credit_given;
    int64_t open_transactions;
    int64_t first_attach, first_delivery;
    uint32_t stream_count;
    GArray *next_sequences; /* By stream, then copy. */
    GArray *latencies;      /* Nanoseconds. */
} Load;

typedef struct {
    Load *load;
    pn_connection_driver_t driver;
    pn_session_t *session;
    int fd;
    SSL *tls;
    struct event *readable, *writable;
    GList unflushed;
    bool is_unflushed, is_blocked, closing;
} Socket;

/* Starts every link's context. */
typedef struct Link {
    Socket *socket;
    pn_link_t *link;
    void (*on_delivery)(struct Link *link, pn_delivery_t *delivery);
    void (*on_credit)(struct Link *link); /* May be NULL. */
} Link;

typedef struct Coordinator Coordinator;

typedef struct {
    Link base;
    int size, durable, settled, priority, priorities, keys, burst, window, rate, transaction;

    GByteArray *head; /* Every section up to the body's bytes. */
    size_t priority_at, key_at, id_at, correlation_at, counter_at;
    uint32_t first_stream;
    uint64_t *sequences; /* By stream. */
    int64_t sent, in_flight;
    int64_t paced_from, paced_sent;
    struct event *pacer;
    Coordinator *coordinator;
    GList ready;
    bool is_ready;
} Sender;

G_NORETURN void load_fail(const char *format, ...) G_GNUC_PRINTF(1, 2);
int64_t load_now(void);
/* json_unpack, strict, failing on a mistake. */
void load_unpack(json_t *plan, const char *format, ...);

/* The `size` bytes of a body before its stamp. They differ between neighbours. */
const uint8_t *content_of(const Stamp *stamp, size_t size);

Socket *socket_open(Load *load, int port, bool tls);
/* Makes the link, unopened, and its end of `address`. Either text may be NULL. */
pn_terminus_t *socket_add_link(Socket *socket, Link *link, bool sending, const char *address,
                               const char *capability);
/* Notes that the socket has something to write. */
void socket_touch(Socket *socket);
void sockets_flush(Load *load);
void socket_close(Socket *socket);
void socket_free(void *data);

Sender *sender_new(Socket *socket, json_t *plan);
void sender_free(void *data);
/* Call whenever it may have become able to send. */
void sender_wake(Sender *sender);
void senders_start(Load *load);
/* Sends a bounded amount. True if more could be sent at once. */
bool senders_send(Load *load);

Link *receiver_new(Socket *socket, json_t *plan);
void receiver_free(void *data);

Coordinator *coordinator_new(Sender *sender);
void coordinator_free(Coordinator *coordinator);
bool coordinator_has_room(const Coordinator *coordinator);
/* Call before the delivery is advanced, and coordinator_sent after. */
void coordinator_enlist(Coordinator *coordinator, pn_delivery_t *delivery);
void coordinator_sent(Coordinator *coordinator);
/* Commits a transaction that is not full. */
void coordinator_finish(Coordinator *coordinator);
/* Whether the peer accepted it, within a transaction or not. */
bool delivery_is_accepted(pn_delivery_t *delivery);

/* tests/bench/loadgen/load.h: a load generator for any AMQP 1.0 broker on loopback. One thread.
 *
 * It reads a JSON plan (see main.c) and checks the count, order and content of all that arrives.
 * It shares the processor with the broker, so it makes its own frames, and copies no large body. */
#pragma once
#include "bridge/amqp/frame_validator.h"
#include "bridge/amqp/performatives.h"
#include "bridge/net/stream.h"

#define NANOSECONDS INT64_C(1000000000)

/* Starts every body. A stream is one sender's messages with one key and priority: it must arrive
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

typedef struct Link Link;

/* One connection, with one session. */
typedef struct {
    Load *load;
    Stream *stream;
    GByteArray *frames; /* Made, and to follow `output`. */
    struct evbuffer *output;
    GByteArray *unread; /* The start of a frame. */
    GList unflushed;
    bool is_unflushed, greeted, closing;

    GPtrArray *links;               /* By our handle, which also ends a link's name. */
    GHashTable *handles;            /* Link, by the broker's handle. */
    GHashTable *unsettled;          /* Link, by the id of a delivery that it sent. */
    uint32_t frame_max, window_end; /* The broker's. */
    uint32_t next_outgoing, next_incoming, next_delivery;
    bool awaits_window;
    uint32_t accepted_first, accepted_count; /* Deliveries to accept in one frame. */

    Link *receiving; /* Of the transfer frame whose payload is arriving. */
    size_t payload_left;

} Socket;

/* Starts a Sender, a receiver or a Coordinator. It has on_outcome if it sends, or else the two
 * after that. */
struct Link {
    void (*on_credit)(Link *link); /* It may now send, or grant credit. */
    void (*on_outcome)(Link *link, const WireValue *outcome);
    void (*on_payload)(Link *link, Bytes payload);
    void (*on_delivery)(Link *link); /* Its payload is complete. */

    Socket *socket;
    uint32_t handle, delivery_count;
    int32_t credit;
    uint32_t delivery; /* The id of the one that is arriving. */
    bool arriving, settled;
};

/* A message to send. */
typedef struct {
    Bytes head;
    Bytes content; /* Follows `head`, and must last until it is written. */
    bool settled;
    Bytes state; /* Encoded; or empty. */
} Transfer;

typedef struct Coordinator Coordinator;

typedef struct {
    Link base;
    int size, durable, settled, priority, priorities, keys, burst, window, rate, transaction;

    GByteArray *head; /* All up to the end of the stamp. */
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

/* The `size` bytes of a body after its stamp. They differ between neighbours, and never move. */
const uint8_t *content_of(const Stamp *stamp, size_t size);

/* `ca_file` may be NULL. */
Socket *socket_open(Load *load, const char *url, const char *ca_file);
/* Starts a frame in `frames`. Write its fields there, then pass the result to socket_end_frame. */
typedef struct {
    size_t frame, list;
} OpenFrame;
OpenFrame socket_begin_frame(Socket *socket, uint8_t performative);
void socket_end_frame(Socket *socket, OpenFrame frame, uint32_t fields, size_t payload);
/* Adds bytes that last until they are written. */
void socket_put_content(Socket *socket, Bytes content);
void sockets_flush(Load *load);
void socket_close(Socket *socket);
void socket_free(void *data);

/* `terminus` is the broker's end. */
void link_attach(Link *link, Socket *socket, const Terminus *terminus, bool settled);
/* Whether the broker's credit and window allow a message of `size`. If not, on_credit will follow.
 */
bool link_can_send(const Link *link, size_t size);
void link_send(Link *link, const Transfer *transfer);
void link_grant(Link *link, int credit);
/* Handles an attach, flow, transfer or disposition. */
void links_handle_frame(Socket *socket, uint64_t code, const WireValue *fields, size_t payload);
/* Takes what belongs to a transfer frame off the front of `input`. */
void links_take_payload(Socket *socket, Bytes *input);
void links_send_acceptances(Socket *socket);
/* Fails with the broker's words, from an AMQP error. */
G_NORETURN void load_fail_with(const char *what, const WireValue *error);
void expect_accepted(const WireValue *outcome, const char *otherwise);

Sender *sender_new(Socket *socket, json_t *plan);
void sender_free(void *data);
/* Call whenever it may have become able to send. */
void sender_wake(Sender *sender);
void senders_start(Load *load);
/* Sends a bounded amount. True if more could be sent at once. */
bool senders_send(Load *load);

Link *receiver_new(Socket *socket, json_t *plan);

Coordinator *coordinator_new(Sender *sender);
void coordinator_free(Coordinator *coordinator);
bool coordinator_has_room(const Coordinator *coordinator);
/* Returns the state for a transfer. Call coordinator_sent after that. */
Bytes coordinator_enlist(Coordinator *coordinator);
void coordinator_sent(Coordinator *coordinator);
/* Commits a transaction that is not full. */
void coordinator_finish(Coordinator *coordinator);

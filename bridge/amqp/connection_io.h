/* bridge/amqp/connection_io.h: what the engine's files share. No other folder includes it. */
#pragma once
#include "bridge/amqp/frame_validator.h"
#include "bridge/amqp/link.h"
#include <proton/connection_driver.h>
#include <proton/engine.h>

typedef struct ConnectionIo {
    Connection *connection;
    pn_connection_driver_t driver;
    Limits limits; /* As they were when it opened, since the peer was told some of them. */
    FrameValidator *validator;
    GByteArray *unread; /* Input that is not handled yet; or NULL. */
    struct evbuffer *output;
    uint64_t written;          /* Bytes that have left it for the socket. */
    uint64_t outcomes_applied; /* Deliveries that the peer's dispositions have reached. */
    bool took_back;            /* A link has ended with messages unsettled. */
    size_t payload_bytes;      /* Of the payloads that Proton has not framed. */
    size_t held;               /* Of those, the ones that it holds back for the session windows. */
    size_t to_copy;            /* About what the others will take of `output`'s own memory. */
    struct event *timer;
    int64_t timer_at, deadline; /* Monotonic milliseconds. The deadline is for open or goodbye. */

    size_t footprint;                   /* Its bytes in the budget. */
    size_t deliveries, deliveries_peak; /* Bytes. Proton keeps settled deliveries for reuse. */
    bool frugal;                        /* It may not grow. */

    bool greeted;  /* The protocol header has come. */
    bool reading;  /* Frames are being handled. */
    bool began;    /* A session of ours. */
    bool closed;   /* Its owner has been told. */
    bool shut;     /* Everything is written. */
    bool finished; /* To be freed at the next flush. */
    bool deferred; /* `unread` holds whole frames, which wait for the next loop iteration. */
    const Condition *fault; /* Closes the connection at the next flush; or NULL. */
    GQueue sessions;
    GHashTable *channels;       /* Session, by the peer's channel. */
    GQueue failed;              /* Links, from amqp_link_close_soon. */
    GQueue owing;               /* Links that owe the peer a flow. */
    GQueue blocked;             /* Links that wait for room. */
    GPtrArray *awaiting_commit; /* Ended links with deliveries to accept after the commit. */
    Waiter commit;
    bool waits_to_spool; /* While paused: it is sending large messages. */
    struct IncomingLink
        *undecided;    /* Its last message is to be offered again; no frame may pass. */
    bool has_produced; /* It has had a link that messages arrive on. */
    GList unflushed_node, paused_node;
} ConnectionIo;

/* The context of Proton's session. */
typedef struct Session {
    Connection *connection;
    pn_session_t *proton;
    GQueue links;
    GHashTable *handles; /* AmqpLink, by the peer's handle. */
    GQueue unsent;       /* Links of ours whose attach waits for the peer's begin. */
    bool begun;          /* That has come, with what follows. */
    uint16_t channel;    /* The peer's. */
    uint32_t handle_max;
    uint32_t next_incoming, incoming_window; /* As the peer last stated them. */
    GQueue payloads;                         /* That Proton has not framed. */
    size_t payload_bytes;
    GList node;
} Session;

/* connection.c */

/* Has `link` get `flow` when the connection has next been flushed, and has room. */
void amqp_link_await_room(AmqpLink *link);

/* The position in the output of what is sent next, at the least. */
uint64_t connection_output_end(const Connection *connection);
/* Whether the socket may have been given anything from that position on. */
bool connection_has_written(const Connection *connection, uint64_t position);

/* Ends its links and calls `closed`, once. */
void connection_tell_owner(Connection *connection, DetachCause cause, const Condition *error,
                           const char *why);
/* The same, and drops the socket. */
void connection_lose(Connection *connection, const char *why);
void connection_close_as(Connection *connection, DetachCause cause, const char *condition,
                         const char *description);

/* input.c */

/* Handles the input that was left, and with `from_stream` what has come since. */
void connection_read(Connection *connection, bool from_stream);
/* `frame` is the one that Proton was just given; or NULL. */
void connection_handle_events(Connection *connection, const Frame *frame);
void connection_close_for_fault(Connection *connection, const char *condition,
                                const char *description);

/* frames.c */

/* Gives Proton a frame without its payload. */
void connection_feed(Connection *connection, uint16_t channel, Bytes performative);
/* Moves what Proton has to say into `output`. */
void connection_frame(Connection *connection);

/* An edited frame is encoded from its `fields`. One without `encoded` may be null, a bool, a uint
 * or a text. */
void connection_feed_edited(Connection *connection, const Frame *frame);
/* False, with nothing sent, if it is past the peer's max-frame-size. */
bool connection_send_edited(Connection *connection, const Frame *frame);
/* Takes what Proton has to say since the last connection_frame, and sends none of it. `frame` is
 * the one with `code`, and borrows from the result; its code is 0 if there was none. */
GByteArray *connection_take_frame(Connection *connection, uint64_t code, Frame *frame);
/* Has Proton close a link whose attach was taken and not sent. */
void connection_discard_link(Connection *connection, pn_link_t *proton);

/* `name` may be NULL, for no error. */
void condition_set(pn_condition_t *condition, const char *name, const char *description);
/* Fills and returns `into`; NULL if there is no error. */
const Condition *condition_get(pn_condition_t *condition, Condition *into);
/* Hands an encoded value to Proton. */
void data_set(pn_data_t *data, Bytes encoded);

/* payload.c */

/* Bytes that `chunk` keeps alive; or if that is NULL, `message`. */
typedef struct {
    Bytes bytes;
    Message *message;
    GBytes *chunk;
} Content;

/* A tag of this size tells the deliveries that use payload_send. */
enum { PAYLOAD_TAG_SIZE = 9 };

/* The most that one frame takes. */
size_t payload_max(const Connection *connection);
/* Adds a frame to the link's current delivery, which must have none pending. Copies `head`, and
 * adds a reference to `content`. */
void payload_send(AmqpLink *link, pn_delivery_t *delivery, Bytes head, Content content);
/* Aborts a delivery that is not finished. */
void payloads_abort(AmqpLink *link, pn_delivery_t *delivery);
/* Adds one of Proton's frames to `output`, with its payload if it stands for one. */
void payloads_put_frame(Connection *connection, Bytes frame);
/* Once Proton will frame nothing more for the session. */
void payloads_free(Session *session);

/* session.c */

/* For a new link of ours: the least busy of at most `most`, or another if those are full. */
Session *session_choose(Connection *connection, unsigned most);
Session *session_at(const Connection *connection, uint16_t channel); /* By the peer's channel. */
/* Gives Proton the peer's begin. */
void session_feed_begin(Connection *connection, const Frame *frame);
void session_begun(Connection *connection, pn_session_t *proton, const Frame *frame);
void session_ended(Session *session);
void sessions_free(Connection *connection);

/* link.c */

/* Gives Proton the peer's attach. */
void amqp_link_feed_attach(Connection *connection, const Frame *frame);
void amqp_link_attached(Connection *connection, pn_link_t *proton, const Frame *frame);
void amqp_link_detached(Connection *connection, pn_link_t *proton, bool closed);
/* Ends those of `links`, which is a session's or a connection's list. */
void amqp_links_end(GQueue *links, DetachCause cause, const Condition *why);
void amqp_links_open_unsent(Session *session);
void amqp_links_end_failed(Connection *connection);

/* footprint.c */

void footprint_add_deliveries(Connection *connection, size_t count);
void footprint_remove_deliveries(Connection *connection, size_t count);
/* Whether `link` may have one more unsettled. If not, it gets `flow` when that may have changed. */
bool footprint_allows_delivery(AmqpLink *link);
void footprint_update(Connection *connection);
/* Whether the peer may open it, or add a session or link. */
bool footprint_admits(Connection *connection, GError **error);

/* link_names.c */

void amqp_link_forget_name(AmqpLink *link);

/* flow.c */

/* Gives Proton the peer's flow. */
void flow_feed(Connection *connection, const Frame *frame);

/* Answers the drains and echoes that can be answered now. Call after connection_frame. */
void flows_answer(Connection *connection);

/* delivery.c */

/* After a disposition that reached `applied` deliveries: reports it if it was in a transaction,
 * and may have been meant for one that a link's end took back. */
void disposition_check(Connection *connection, const Frame *frame, uint64_t applied);
void delivery_changed(pn_delivery_t *delivery, const Frame *frame);
/* As delivery_settle, for a state with fields: `list` is theirs, encoded. */
void delivery_settle_with(pn_delivery_t *delivery, uint64_t state, const GByteArray *list);
/* Accepts a delivery together with those that follow it in the input: each settlement between two
 * frames would cost Proton an event. */
void delivery_accept_soon(Connection *connection, pn_delivery_t *delivery);
/* Call before any frame but a transfer, and after the last. */
void deliveries_settle_accepted(Connection *connection);
/* From `ended`: accepts a delivery after the next commit, though its link has gone by then. */
void delivery_accept_later(AmqpLink *link, pn_delivery_t *delivery);
void deliveries_finish_after_commit(Connection *connection);
/* Frees a link that both ends have detached, once its deliveries are answered. */
void deliveries_release_link(Connection *connection, pn_link_t *proton);

/* Has history put what follows down to the peer, until connection_end_acting gets the result. */
static inline Actor connection_begin_acting(const Connection *connection)
{
    Broker *broker = connection->network->broker;
    Actor peer = {connection->remote_container, connection->identity.user};
    return broker != NULL ? broker_set_actor(broker, peer) : peer;
}

static inline void connection_end_acting(const Connection *connection, Actor before)
{
    if (connection->network->broker != NULL)
        broker_set_actor(connection->network->broker, before);
}

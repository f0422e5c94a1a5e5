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
    GByteArray *unread; /* The start of a frame; or NULL. */
    struct evbuffer *output;
    size_t unframed;     /* Given to Proton, and not yet in `output`. */
    size_t held;         /* At least what Proton holds back for the session windows. */
    bool window_blocked; /* That is too much. */
    struct event *timer;
    int64_t timer_at, deadline; /* Monotonic milliseconds. The deadline is for open or goodbye. */

    bool greeted;               /* The protocol header has come. */
    bool reading;               /* Frames are being handled. */
    bool began;                 /* A session of ours. */
    bool closed;                /* Its owner has been told. */
    bool shut;                  /* Everything is written. */
    bool finished;              /* To be freed at the next flush. */
    GQueue blocked;             /* Links that wait for room. */
    GPtrArray *awaiting_commit; /* Ended links with deliveries to accept after the commit. */
    Waiter commit;
    GList unflushed_node, paused_node;
} ConnectionIo;

/* connection.c */

/* Moves what Proton has to say into `output`. */
void connection_frame(Connection *connection);
/* The same, for one frame of `code` that has just been asked of Proton, which cannot write every
 * field. Those of `fields` that have bytes replace Proton's. Call connection_frame before asking.
 */
void connection_frame_with(Connection *connection, uint64_t code, const Bytes fields[FRAME_FIELDS]);
/* Counts bytes given to pn_link_send against the room. With `now`, has Proton frame them. */
void connection_wrote(Connection *connection, size_t size, bool now);

/* `name` may be NULL, for no error. */
void condition_set(pn_condition_t *condition, const char *name, const char *description);
/* Fills and returns `into`; NULL if there is no error. */
const Condition *condition_get(pn_condition_t *condition, Condition *into);
/* Hands an encoded value to Proton. */
void data_set(pn_data_t *data, Bytes encoded);

/* session.c */

/* For a new link of ours: the least busy of at most `most`. */
pn_session_t *session_choose(Connection *connection, unsigned most);
void session_begun(Connection *connection, pn_session_t *session);
void session_ended(Connection *connection, pn_session_t *session);

/* link.c */

void amqp_link_attached(Connection *connection, pn_link_t *proton, const Frame *frame);
void amqp_link_detached(Connection *connection, pn_link_t *proton, bool closed);
void amqp_link_flowed(pn_link_t *proton, const Frame *frame);
/* Ends those of one session, or with NULL all. */
void amqp_links_end(Connection *connection, const pn_session_t *session, DetachCause cause,
                    const Condition *why);

/* delivery.c */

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

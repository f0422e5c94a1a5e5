/* bridge/amqp/connection_io.h: what connection.c (bytes and timers) and link.c (sessions and
 * links) share. */
#pragma once
#include "bridge/amqp/connection.h"

typedef struct ConnectionIo {
    Connection *connection;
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
    bool closed;                /* Its owner has been told. */
    bool shut;                  /* Everything is written. */
    bool finished;              /* To be freed at the next flush. */
    GQueue blocked;             /* Links that wait for room. */
    GPtrArray *awaiting_commit; /* Ended links with deliveries to accept after the commit. */
    Waiter commit;
    GList unflushed_node, paused_node;
} ConnectionIo;

/* Moves what Proton has to say into `output`. */
void connection_frame(Connection *connection);

/* Handles an event of a session, link or delivery. */
void amqp_link_handle(Connection *connection, pn_event_t *event);
/* Ends those of one session, or with NULL all. */
void amqp_links_end(Connection *connection, const pn_session_t *session, DetachCause cause,
                    const pn_condition_t *why);
void amqp_links_finish_after_commit(Connection *connection);
/* Call before any frame but a transfer, and after the last. */
void amqp_links_settle_accepted(Connection *connection);

/* Leaves the outcome out if the peer has settled already. */
void delivery_settle(pn_delivery_t *delivery, uint64_t state);

void condition_set(pn_condition_t *condition, const char *name, const char *description);

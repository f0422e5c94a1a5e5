/* bridge/amqp/performatives.h: the fields of AMQP's frames, as plain values. What a handler is
 * given borrows from the frame, and lasts until the handler returns. */
#pragma once
#include "busmodel/message/wire.h"
#include "busmodel/queue/consumer.h"

/* Proton's objects, which only the engine looks into. */
typedef struct pn_link_t LinkHandle;
typedef struct pn_delivery_t Delivery;

/* An AMQP error. Either text may be NULL. */
typedef struct {
    const char *name, *description;
} Condition;

typedef struct {
    const char *container;
    const char *hostname; /* Or NULL. */
    WireValue offered, desired, properties;
} Open;

typedef enum {
    EXPIRY_SESSION_END,
    EXPIRY_LINK_DETACH,
    EXPIRY_CONNECTION_CLOSE,
    EXPIRY_NEVER,
} ExpiryPolicy;

enum { DURABLE_UNSETTLED_STATE = 2 };

/* A source or target. Zeroed, it has AMQP's defaults and no address. */
typedef struct {
    bool absent; /* Null on the wire. */
    bool coordinator;
    const char *address;
    uint32_t durable;
    ExpiryPolicy expiry;
    uint32_t timeout; /* Seconds. */
    bool dynamic;
    WireValue capabilities;
    const char *own_capabilities; /* If set, these words are written in place of those. */

    /* Of a source only. */
    bool copies; /* Its distribution-mode is `copy`. */
    WireValue filter, default_outcome, outcomes;
} Terminus;

/* The values are AMQP's sender-settle-mode. */
typedef enum { SEND_UNSETTLED, SEND_SETTLED, SEND_MIXED } SettleMode;

/* The peer's attach, or one that we mean to send first. */
typedef struct {
    const char *name; /* Ours may leave it NULL, to get a unique one. */
    bool sends;       /* Our end is the sender. */
    SettleMode settle_mode;
    Terminus source, target;

    /* Of the peer's only. */
    LinkHandle *handle;
    WireValue properties;

    /* Of ours only: it goes on the least busy of at most this many sessions. */
    unsigned sessions;
} Attach;

/* One frame of a delivery. */
typedef struct {
    Bytes payload;
    bool more, aborted;
    bool foreign_format;  /* Its message-format is not 0. */
    uint64_t transaction; /* The one that it names; 0 for none. */
} TransferFrame;

/* The peer's outcome or settlement of a delivery. */
typedef struct {
    uint64_t state;  /* AMQP_ACCEPTED, _REJECTED, _RELEASED or _MODIFIED; 0 if settled with none. */
    Outcome outcome; /* What that means from a client. */
    const char *condition, *description; /* Of a rejection; or NULL. */
    WireValue info;                      /* Of a rejection. */
    WireValue annotations;               /* Of `modified`. */
    uint64_t transaction;                /* 0 for none. */
} Disposition;

extern const WireValue RELEASED_OUTCOME;

/* Returns the address, which `terminus` borrows and the caller frees. */
char *terminus_read(const WireValue *value, Terminus *terminus);
void terminus_put(GByteArray *out, const Terminus *terminus, bool source);

/* Adds a JMS selector to the filters of a source. */
void filter_put_selector(WireMap *filters, const char *selector);

/* What a delivery state means from a client. */
Outcome outcome_of(const WireValue *state, Outcome otherwise);
/* The transaction that a delivery state names, with `outcome` set to what it wraps; else 0, with
 * `outcome` set to the state. */
uint64_t transaction_of_state(const WireValue *state, WireValue *outcome);
/* Our transaction ids are eight bytes; any other id reads as one that does not exist. */
uint64_t transaction_of_id(const WireValue *id);
void transaction_put_id(GByteArray *out, uint64_t transaction);

/* The AMQP condition for a model error. */
const char *condition_of(const GError *error);
/* "DESCRIPTION (CONDITION)", from whichever of them is not NULL. */
char *condition_text(const char *condition, const char *description);
/* Writes an error. `info` is a map, or null. */
void condition_put(GByteArray *out, const char *name, const char *description,
                   const WireValue *info);
/* A description that fits the smallest frame that a peer may ask for. */
char *condition_shorten(const char *description);

/* A copy of a string or symbol; NULL for any other value. */
char *field_text(const WireValue *field);

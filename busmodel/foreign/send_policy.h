/* busmodel/foreign/send_policy.h: decides how many messages of a transmission queue may be on their
 * way to a third-party broker, and whether one that fails waits or becomes a dead letter.
 *
 * A failure seldom says whether the message or the destination is at fault. So after one, messages
 * go one at a time. If the same message, the suspect, keeps failing, a later one is sent ahead of
 * it as a probe. The suspect is a dead letter only if the probe passes and it then fails again. */
#pragma once
#include "busmodel/queue/queue.h"

/* A delay with jitter that doubles with each failure, up to a few seconds. */
int64_t backoff_milliseconds(unsigned failures);

typedef enum {
    SEND_DELIVERED,
    SEND_DISCARD, /* A publication that nobody subscribes to. */
    SEND_RETRY,
    SEND_DEAD_LETTER,
} SendResult;

/* The broker's outcome of one delivery. */
typedef struct {
    uint64_t state;          /* AMQP_ACCEPTED and so on; 0 if it settled with none. */
    bool overtook;           /* An earlier delivery is still unanswered. */
    bool undeliverable_here; /* Of `modified`. */
    const char *condition;   /* Of a rejection; or NULL. */
    WireValue info;          /* Likewise. */
} SendOutcome;

typedef enum {
    ENDED_BY_DETACH,
    ENDED_WITH_OTHERS, /* With its session or connection, so perhaps for another link's message. */
    ENDED_BY_SILENCE,  /* By us, as send_policy_is_overdue said. */
} LinkEnding;

/* Embedded in its owner, who fills the first group and keeps the rest zeroed. It outlasts the AMQP
 * links that it is used on. */
typedef struct SendPolicy {
    const BrokerProfile *profile;
    Queue *queue;
    bool topic, strict_order;
    /* Shared by a connection's policies: the one that may try a message which could end it. */
    struct SendPolicy **isolated;

    uint32_t in_flight;
    uint32_t accepted;      /* On this link. The window grows with it. */
    uint32_t one_at_a_time; /* Deliveries still to send so. */
    bool isolates;          /* And only while it is the `isolated` one. */
    uint32_t unconfirmed;   /* Of those that were in flight when the connection last broke. */
    unsigned failures;      /* In a row. */
    unsigned dead_letters;  /* In a row. */
    int64_t resume_at;      /* Monotonic. */

    uint64_t suspect; /* An entry's id; or 0. */
    unsigned attempts, probes;
    bool others_pass; /* Messages that were sent after it have been accepted. */
    enum { PROBE_NONE, PROBE_DUE, PROBE_READY, PROBE_PASSED } probe;
    GArray *skipped; /* The ids that the probe goes ahead of; taken while PROBE_READY. */

    uint64_t oldest; /* The oldest unanswered entry at the last look, and since when. */
    int64_t oldest_since;
    bool overtaken; /* A later one has been accepted. */
} SendPolicy;

void send_policy_clear(SendPolicy *policy); /* After send_policy_ended. */

/* How many deliveries may be unanswered now. If none, ask again at `resume_at`. */
uint32_t send_policy_window(SendPolicy *policy);

static inline void send_policy_sent(SendPolicy *policy)
{
    policy->in_flight++;
}

SendResult send_policy_answered(SendPolicy *policy, uint64_t entry, const SendOutcome *outcome);

/* The link has ended, and its unanswered entries are back. `oldest` is the first of them, and the
 * result is for it: SEND_RETRY or SEND_DEAD_LETTER. `condition` may be NULL. */
SendResult send_policy_ended(SendPolicy *policy, LinkEnding ending, const char *condition,
                             uint64_t oldest);

/* Call once a second while attached, then send_policy_window. `oldest` is the first entry that has
 * been written whole and is unanswered; or 0. True if the link should be ended for it. */
bool send_policy_is_overdue(SendPolicy *policy, uint64_t oldest);

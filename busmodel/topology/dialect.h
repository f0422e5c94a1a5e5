/* busmodel/topology/dialect.h: what a listener's `dialect` changes, as rows of one table. What
 * `private:` and `share:` mean belongs to those addresses, on any listener. */
#pragma once
#include <stdbool.h>

typedef struct {
    const char *name;
    const char *role; /* Of its connections, in lists. */

    bool topics_by_default;  /* An address that nothing marks as a queue is a topic. */
    bool to_is_url;          /* A message's `to` may be amqp://HOST/ADDRESS. */
    bool empty_topic_levels; /* A published topic may hold `//`. */
    bool stores_unsettled;   /* At-least-once sends are durable, whatever their header says. */
    bool takes_over;         /* A newer connection replaces an older with its client id. */
    bool tls_1_2_only;       /* IBM's Java client offers TLS 1.3 but cannot read it. */
    const char *refusal;     /* The one condition that its clients take as final; or NULL. */
} ListenerDialect;

extern const char *const DIALECT_NAMES[]; /* Ended by NULL. */

/* The standard one for any other name, and for NULL. */
const ListenerDialect *dialect_named(const char *name);

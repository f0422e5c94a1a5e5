/* busmodel/foreign/engines.h: a foreign bus of kind jms whose provider is a cluster.
 *
 * Each messaging engine has its own state, so each needs its own once-only link. From the second
 * engine on, each is a ForeignBus of its own that no route leads to. The named foreign bus then has
 * no link: its transmission queues are shared out among those of the engines. */
#pragma once
#include "busmodel/routing/transmission_queue.h"

#define RECORD_ENGINES "link-engines"

/* The links of a foreign bus: its engines, or only itself. */
static inline guint engine_count(const ForeignBus *foreign)
{
    return MAX(foreign->engines->len, 1);
}

static inline ForeignBus *engine_at(const ForeignBus *foreign, guint index)
{
    return foreign->engines->len > 0 ? foreign->engines->pdata[index] : (ForeignBus *)foreign;
}

/* The link for a connector whose engine has this id, which is NULL from an older connector. */
ForeignBus *engines_admit(ForeignBus *foreign, const char *id, GError **error);
/* Gives up on an engine that will not come back. Its messages go to the others. */
bool engines_forget(ForeignBus *foreign, const char *id, GError **error);

/* Queues a message of a cluster's transmission queue for one of its engines. */
bool engines_share_out(TransmissionQueue *xmitq, Message *message, GError **error);

/* Its own and its engines'. */
GPtrArray *engines_xmitqs(const ForeignBus *foreign);
/* The link of `bus` whose records have this key; or NULL. */
ForeignBus *engine_of_key(const Bus *bus, const char *key);

/* After a foreign bus is made or changed: loads its engines, and passes its attributes on. */
void engines_update(ForeignBus *foreign);
/* Frees the forgotten ones that hold nothing more. */
void engines_sweep(ForeignBus *foreign);
void engines_delete(ForeignBus *foreign);

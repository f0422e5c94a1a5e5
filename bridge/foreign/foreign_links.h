/* bridge/foreign/foreign_links.h: keeps a link to each foreign bus outside the process, and serves
 * peers. */
#pragma once
#include "bridge/amqp/connection.h"

typedef struct ForeignLinks ForeignLinks;

/* Follows the broker's topology from now on, through the calls below. */
ForeignLinks *foreign_links_new(Network *network);
void foreign_links_free(ForeignLinks *foreign_links);

/* Takes over an accepted connection if `open` is a peer's. Its bus and
 * identity are set, and its own open is not sent yet. */
bool foreign_links_adopt(ForeignLinks *foreign_links, Connection *connection, const Open *open);

/* The broker's hooks of the same names. */
void foreign_links_xmitq_added(ForeignLinks *foreign_links, TransmissionQueue *xmitq);
void foreign_links_bus_removed(ForeignLinks *foreign_links, ForeignBus *foreign);
void foreign_links_topology_changed(
    ForeignLinks *foreign_links); /* Also after forward_set_stopped. */
void foreign_links_interest_changed(ForeignLinks *foreign_links, Destination *space);

/* For people and the console: bus, name, kind, next_hop, url, state, last_error, depth,
 * oldest_seconds, retry_in_seconds and transmission queues. `links` is NULL when no server runs. */
json_t *foreign_links_describe(const ForeignLinks *foreign_links, const ForeignBus *foreign);

/* bridge/foreign/foreign_links.h: keeps a link to each foreign bus outside the process, with the
 * managed links that the topology asks for, and takes the connections that peers make. */
#pragma once
#include "bridge/amqp/connection.h"

typedef struct ForeignLinks ForeignLinks;

/* Follows the broker's topology from now on, through the calls below. */
ForeignLinks *foreign_links_new(Network *network);
void foreign_links_free(ForeignLinks *links);

/* Takes over an accepted connection if `open` is a peer's. Its bus and identity are set, and its
 * own open is not sent yet. */
bool foreign_links_adopt(ForeignLinks *links, Connection *connection, const Open *open);

/* The broker's hooks of the same names. */
void foreign_links_xmitq_added(ForeignLinks *links, TransmissionQueue *xmitq);
void foreign_links_bus_removed(ForeignLinks *links, ForeignBus *foreign);
void foreign_links_topology_changed(ForeignLinks *links);
void foreign_links_interest_changed(ForeignLinks *links, ForeignBus *foreign);

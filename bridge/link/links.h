/* bridge/link/links.h: keeps a link to each foreign bus outside the process, and serves peers. */
#pragma once
#include "bridge/server.h"

/* Follows the broker's topology from now on, through the calls below. */
Links *links_new(Server *server);
void links_free(Links *links);

/* Takes over an accepted connection if the open in `connection->frame` is a peer's. Its bus and
 * identity are set, and its own open is not sent yet. */
bool links_adopt(Links *links, Connection *connection);

/* The broker's hooks of the same names. */
void links_lane_added(Links *links, Lane *lane);
void links_foreign_bus_removed(Links *links, ForeignBus *foreign);
void links_topology_changed(Links *links); /* Also after forward_set_stopped. */
void links_interest_changed(Links *links, Destination *space);

/* For people and the console: bus, name, kind, next_hop, url, state, last_error, depth,
 * oldest_seconds, retry_in_seconds and lanes. `links` is NULL when no server runs. */
json_t *links_describe(const Links *links, const ForeignBus *foreign);

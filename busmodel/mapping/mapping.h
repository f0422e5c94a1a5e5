/* busmodel/mapping/mapping.h: the subscribing end of a topic space mapping: what the foreign bus
 * has yet to be told. Between two buses of one process, it also does the telling and the moving. */
#pragma once
#include "busmodel/foreign/forward.h"
#include "busmodel/mapping/interest.h"
#include "busmodel/queue/transfer.h"

/* A value of ForeignBus.mappings. */
typedef struct {
    ForeignBus *foreign;
    char *remote, *local; /* The topic spaces. */
    char *here, *there;   /* The same as "bus/topic space". */
    InterestWatch watch;
    GHashTable *changed; /* The keys of patterns that the foreign bus has not been told of. */
    bool restart;        /* What it knows is uncertain, so it must be told everything. */
    bool listing;        /* That has begun. */

    /* In one process. */
    Transfer transfer;
    InboundRoute route;
    char *error;
    GList changed_node;
} Mapping;

/* Before and after the running objects change to match `topology`. */
void mappings_prune(Broker *broker, const Topology *topology);
void mappings_build(Broker *broker);

/* Control messages; see docs/link-protocol.md. The first lists a foreign bus's mappings, `whole`
 * with all of their patterns. The second has some of one's changes, or is NULL if there are none.
 */
json_t *mappings_list(const ForeignBus *foreign, bool whole);
json_t *mapping_take_changes(Mapping *mapping);
void mapping_restart(Mapping *mapping);

/* For those in one process: starts and stops them as their links say, and passes changes on. */
void mappings_start(Broker *broker);
void mappings_pass_changes(Broker *broker);

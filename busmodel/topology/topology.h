/* busmodel/topology/topology.h: what is defined, as plain data. The running objects are in
 * bus/bus.h. */
#pragma once
#include "busmodel/base/base.h"

#define DEFAULT_TOPIC_SPACE "Default.Topic.Space"
#define SYSTEM_EXCEPTION_DESTINATION "_SYSTEM.Exception.Destination"

typedef enum {
    DEFINITION_BUS,   /* Its `bus` is its own name. */
    DEFINITION_QUEUE, /* Queues, topic spaces and aliases share a bus's names. */
    DEFINITION_TOPIC_SPACE,
    DEFINITION_ALIAS,
    DEFINITION_FOREIGN_BUS,
    DEFINITION_FOREIGN_DESTINATION, /* Scope: the foreign bus. */
    DEFINITION_PULL,                /* Scope: the foreign bus. Name: `from`. */
    DEFINITION_MAPPING,             /* Scope: the foreign bus. Name: its topic space. */
    DEFINITION_TOPIC,               /* Roles for a subtree. Scope: the topic space. */
    DEFINITION_KINDS,
} DefinitionKind;

/* The most aliases in one chain, and the most next hops on one way. */
enum { CHAIN_LENGTH_MAX = 64 };

typedef enum { ORIGIN_FILE, ORIGIN_CLI, ORIGIN_SYSTEM } Origin;

/* Shared by reference between topologies, and unchanged once in one. */
typedef struct {
    DefinitionKind kind;
    char *bus, *scope, *name; /* `scope` is empty for the kinds that have none. */
    char *key;                /* Unique in a topology. */
    json_t *attributes;       /* Only those that are set, typed as the attribute table says. */
    Origin origin;
    bool orphaned; /* Gone from the file, and kept for the messages it holds. */
} Definition;

Definition *definition_new(DefinitionKind kind, const char *bus, const char *scope,
                           const char *name, Origin origin);
Definition *definition_copy(const Definition *definition); /* To change and put in its place. */
Definition *definition_ref(Definition *definition);
void definition_unref(Definition *definition);
/* Puts a new reference in `slot`, and drops any that was there. */
void definition_replace(Definition **slot, Definition *definition);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Definition, definition_unref)

/* The key that such a definition has. `scope` may be NULL. */
char *definition_key(DefinitionKind kind, const char *bus, const char *scope, const char *name);

bool definition_equal(const Definition *a, const Definition *b);  /* Origin and orphaned too. */
int definition_compare(const Definition *a, const Definition *b); /* As topology_sorted. */
const char *definition_kind_name(DefinitionKind kind); /* "queue", "topic-space", "foreign"… */
const char *definition_text(const Definition *definition, const char *attribute); /* Or NULL. */
bool definition_flag(const Definition *definition, const char *attribute); /* Set, and true. */

/* For messages: "queue", "topic space", "foreign destination"…; and "queue 'Orders'". */
const char *definition_kind_words(DefinitionKind kind);
char *definition_describe(const Definition *definition);

/* The stored form. */
json_t *definition_to_json(const Definition *definition);
Definition *definition_from_json(json_t *json, GError **error);

typedef struct {
    GHashTable *definitions; /* By key. */
} Topology;

Topology *topology_new(void);
Topology *topology_copy(const Topology *topology);
void topology_free(Topology *topology);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Topology, topology_free)

/* Takes the reference, and replaces what has the same key. A bus brings its default topic space
 * and exception destination, as ORIGIN_SYSTEM, where they are absent. */
void topology_put(Topology *topology, Definition *definition);
void topology_remove(Topology *topology, const Definition *definition);

/* Queue, topic space and alias each find any of the three. `scope` may be NULL. */
Definition *topology_find(const Topology *topology, DefinitionKind kind, const char *bus,
                          const char *scope, const char *name);

/* Borrowed definitions, sorted by bus, kind, scope and name. */
GPtrArray *topology_sorted(const Topology *topology);

/* The bus of this topology that a foreign bus is linked to in memory; or NULL. */
Definition *topology_linked_bus(const Topology *topology, const Definition *foreign_bus);

/* Reports every broken reference, loop and contradiction. Returns whether there was none.
 * `attribute` and `hint` may be NULL. */
typedef void TopologyProblem(void *context, const Definition *definition, const char *attribute,
                             const char *message, const char *hint);
bool topology_check(const Topology *topology, TopologyProblem *report, void *context);
/* The same, with the problems as the lines of one error. */
bool topology_validate(const Topology *topology, GError **error);

/* What `current` becomes when `file` is applied: the file's definitions match the file, the
 * CLI's stay, and those that left the file stay as orphans while `measure` finds messages in them.
 * What a staying definition refers to stays too. Fails rather than replace something that holds
 * messages, or give an invalid result. */
typedef uint64_t DefinitionDepth(void *context, const Definition *definition);
Topology *topology_merge_file(const Topology *current, const Topology *file,
                              DefinitionDepth *measure, void *context, GError **error);

/* `current` without the orphans that are drained and that nothing needs; NULL if there are none. */
Topology *topology_sweep_orphans(const Topology *current, DefinitionDepth *measure, void *context);

/* Calls `visit` for each difference, sorted. `before` or `after` is NULL where absent. */
typedef void TopologyChange(void *context, Definition *before, Definition *after);
void topology_diff(const Topology *before, const Topology *after, TopologyChange *visit,
                   void *context);

typedef enum {
    DELIVERY_MODE_UNSET = -1,
    DELIVERY_MODE_APPLICATION,
    DELIVERY_MODE_PERSISTENT,
    DELIVERY_MODE_NONPERSISTENT,
} DeliveryMode;

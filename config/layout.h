/* config/layout.h: the keys of the file, as tables for the loader, the export and the schema. */
#pragma once
#include "busmodel/base/configured_limits.h"
#include "busmodel/topology/attributes.h"

/* A list of definitions of one kind. */
typedef struct {
    const char *key;
    DefinitionKind kind;
    DefinitionKind parent; /* DEFINITION_KINDS for the top level. */
    const char *name_key;
    const char *scope_key; /* Where the scope is written in the entry itself; or NULL. */
    const char *help;
} LayoutSection;

/* A map, or a list of maps, under `login`. */
typedef struct {
    const char *key, *what; /* `what` is for messages. */
    const Attribute *keys;
    bool list;
    const char *help;
} LoginPart;
extern const LoginPart LOGIN_PARTS[];

/* Each ends with a row that has no key or name. The first section is `buses`. */
extern const LayoutSection SECTIONS[];
extern const Attribute TOP_KEYS[], LISTENER_KEYS[], TLS_KEYS[], LIMIT_KEYS[], HISTORY_KEYS[];

/* The member that a row of LIMIT_KEYS sets. */
int64_t *limit_member(Limits *limits, const Attribute *key);

/* The level that a choice of log_level names, and back. */
GLogLevelFlags log_level_from_key(const char *name);
const char *log_level_to_key(GLogLevelFlags level);

#define DEFAULT_LISTENER_URL "amqp://127.0.0.1:5672"

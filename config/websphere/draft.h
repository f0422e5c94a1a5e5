/* config/websphere/draft.h: the topology being imported, and notes on what is left behind. */
#pragma once
#include "busmodel/topology/attributes.h"
#include "config/websphere/variables.h"

/* WebSphere's defaults, where they differ from ours. */
#define WEBSPHERE_MAX_DEPTH "50000"
#define WEBSPHERE_PRIORITY "0"

typedef struct {
    XmlFiles *files;
    Variables *variables; /* NULL outside Liberty. */
    Report *notes;
    Topology *topology;
    GHashTable *sources; /* The Element of each definition, by key. */
    GPtrArray *buses;    /* Names, in the order of their listeners' ports. */
    GHashTable *jndi;    /* The line of jndi.properties for each JNDI name. */
} Draft;

Draft *draft_new(void);
void draft_free(Draft *draft);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Draft, draft_free)

#define DRAFT_NOTE(draft, place, ...) report_add((draft)->notes, place, NULL, __VA_ARGS__)
const char *draft_quote(Draft *draft, const char *text); /* For the next note. */

typedef struct {
    const char *name;
    const char *text; /* Trimmed, with variables expanded; NULL if absent or unresolved. */
    bool unresolved;  /* That has been noted. */
    Place place;
} Setting;

/* An attribute, or a child element that holds its value as text. `element` may be NULL. */
Setting draft_get(Draft *draft, const Element *element, const char *name);
Setting draft_expand(Draft *draft, const char *name, const char *text, Place place);
bool setting_is(Setting setting, const char *text); /* In any case. */

/* NULL, with a note, if the name is missing, not allowed or taken. */
Definition *draft_define(Draft *draft, const Element *source, DefinitionKind kind, const char *bus,
                         const char *scope, const char *name);

/* Each does nothing for absent text, and notes a value that is not allowed. */
void draft_set(Draft *draft, Definition *definition, const char *attribute, Setting setting);
void draft_set_text(Draft *draft, Definition *definition, const char *attribute, const char *text);
void draft_set_exception(Draft *draft, Definition *definition, Setting queue);
void draft_retry_forever(Draft *draft, Definition *definition);

/* Notes the attributes and children that nothing has used. */
void draft_note_unused(Draft *draft, const Element *element, const char *subject, const char *why);

/* Drops, with notes, whatever topology_check refuses, and values that only repeat our defaults. */
void draft_finish(Draft *draft);

/* The listener of a bus; or of the first, if `bus` is NULL or unknown. */
char *draft_url(const Draft *draft, const char *bus);

/* config/websphere/importer.h: the topology being imported, and notes on what is left behind. */
#pragma once
#include "busmodel/topology/attributes.h"
#include "config/websphere/variables.h"

/* WebSphere's default, where we have no limit. */
#define WEBSPHERE_MAX_DEPTH "50000"

/* The JMS connector's own queues, which stay on the old bus. */
#define CONNECTOR_STATE_QUEUE "Busbridge.State"
#define CONNECTOR_REPLY_QUEUE "Busbridge.Replies"

typedef struct {
    XmlFiles *files;
    Variables *variables; /* NULL outside Liberty. */
    Report *notes;
    Topology *topology;
    json_t *login;       /* The file's `login`; or NULL. */
    GHashTable *sources; /* The Element of each definition, by key. */
    GPtrArray *buses;    /* Names, in the order of their listeners' ports. */
    GHashTable *jndi;    /* The line of jndi.properties for each JNDI name. */
    GString *adapter;    /* Liberty XML for the resource adapter; empty outside Liberty. */
} Importer;

Importer *importer_new(void);
void importer_free(Importer *importer);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Importer, importer_free)

#define IMPORTER_NOTE(importer, position, ...)                                                     \
    report_add((importer)->notes, position, NULL, __VA_ARGS__)
const char *importer_quote(Importer *importer, const char *text); /* For the next note. */

typedef struct {
    const char *name;
    const char *text; /* Trimmed, with variables expanded; NULL if absent or unresolved. */
    bool unresolved;  /* That has been noted. */
    FilePosition position;
} XmlSetting;

/* An attribute, or a child element that holds its value as text. `element` may be NULL. */
XmlSetting importer_get(Importer *importer, const Element *element, const char *name);
XmlSetting importer_expand(Importer *importer, const char *name, const char *text,
                           FilePosition position);
bool setting_is(XmlSetting setting, const char *text); /* In any case. */

#define NO_COUNTERPART "busbridge has no such setting"

/* The element that a definition came from. */
const Element *importer_source(const Importer *importer, const Definition *definition);

/* NULL, with a note, if the name is missing, not allowed or taken. */
Definition *importer_define(Importer *importer, const Element *source, DefinitionKind kind,
                            const char *bus, const char *scope, const char *name);

/* Each does nothing for absent text, and notes a value that is not allowed. */
void importer_set(Importer *importer, Definition *definition, const char *attribute,
                  XmlSetting setting);
void importer_set_text(Importer *importer, Definition *definition, const char *attribute,
                       const char *text);
void importer_set_exception(Importer *importer, Definition *definition, XmlSetting queue);
void importer_retry_forever(Importer *importer, Definition *definition);

/* Adds `members`, the keys of an object, to the list of a role, if the definition can have it. */
void importer_grant(Definition *definition, const char *role, json_t *members);
/* Adds a user or group to such an object, or notes that its name is not allowed. */
void importer_add_member(Importer *importer, FilePosition position, const char *name, bool is_group,
                         json_t *members);

/* Notes the attributes and children that nothing has used. */
void importer_note_unused(Importer *importer, const Element *element, const char *subject,
                          const char *why);

/* Drops, with notes, whatever topology_check refuses, and values that only repeat our defaults. */
void importer_finish(Importer *importer);

/* The listener of a bus; or of the first, if `bus` is NULL or unknown. */
char *importer_url(const Importer *importer, const char *bus);

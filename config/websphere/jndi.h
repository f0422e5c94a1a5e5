/* config/websphere/jndi.h: WebSphere's JMS resources as a jndi.properties for Qpid JMS. */
#pragma once
#include "config/websphere/importer.h"

/* Any text may be NULL. */
typedef struct {
    FilePosition position;
    const char *jndi_name;
    bool is_topic;
    const char *name, *bus, *topic_space;
    const char *delivery_mode, *priority, *time_to_live; /* The last in milliseconds. */
} JmsDestination;

/* The JMS connector's own names stay with the old bus. `jndi_name` may be NULL. */
bool jndi_is_connectors(const char *jndi_name);

/* Call these once every bus and destination is defined. The first returns the address. */
char *jndi_add_destination(Importer *importer, const JmsDestination *destination);
void jndi_add_factory(Importer *importer, FilePosition position, const char *jndi_name,
                      const char *bus, const char *client_id);
void jndi_note_activation_spec(Importer *importer, FilePosition position, const char *name);

char *jndi_text(const Importer *importer);

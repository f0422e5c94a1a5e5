#include "config/websphere/jndi.h"
#include "busmodel/topology/address.h"
#include "config/websphere/properties.h"

bool jndi_is_connectors(const char *jndi_name)
{
    return jndi_name && g_str_has_prefix(jndi_name, "jms/busbridge/");
}

static bool is_wanted(const char *jndi_name)
{
    return jndi_name && *jndi_name && !jndi_is_connectors(jndi_name);
}

static void add_entry(Importer *importer, FilePosition position, const char *type,
                      const char *jndi_name, const char *value)
{
    if (!is_wanted(jndi_name))
        return;
    g_autofree char *key = g_strconcat(type, ".", jndi_name, NULL);
    g_autoptr(GString) line = g_string_new(NULL);
    properties_append(line, key, value);
    const char *first = g_hash_table_lookup(importer->jndi, jndi_name);
    if (strstr(value, "${"))
        IMPORTER_NOTE(importer, position,
                      "JNDI name %s is not carried over: it has an unresolved variable",
                      importer_quote(importer, jndi_name));
    else if (first == NULL)
        g_hash_table_insert(importer->jndi, g_strdup(jndi_name), g_strdup(line->str));
    else if (strcmp(first, line->str) != 0)
        IMPORTER_NOTE(importer, position, "JNDI name %s is defined twice; the first is kept",
                      importer_quote(importer, jndi_name));
}

static const char *unless(const char *text, const char *usual)
{
    return text && *text && g_ascii_strcasecmp(text, usual) != 0 ? text : NULL;
}

static void add_property(Importer *importer, FilePosition position, GString *address,
                         const char *key, const char *value)
{
    if (value == NULL)
        return;
    g_autofree char *probe = g_strdup_printf("queue?%s=%s", key, value);
    g_auto(Address) parsed = {0};
    if (strchr(value, '&') || !address_parse(probe, false, &parsed, NULL)) {
        IMPORTER_NOTE(importer, position, "%s is not carried over: %s is not a valid value", key,
                      importer_quote(importer, value));
        return;
    }
    g_string_append_printf(address, "&%s=%s", key, value);
}

static void note_if_undefined(Importer *importer, const JmsDestination *destination,
                              const char *name)
{
    const char *bus = unless(destination->bus, "");
    if (bus == NULL && importer->buses->len == 1)
        bus = importer->buses->pdata[0];
    if (bus && topology_find(importer->topology, DEFINITION_BUS, bus, NULL, bus) &&
        !topology_find(importer->topology, DEFINITION_QUEUE, bus, NULL, name))
        IMPORTER_NOTE(importer, destination->position,
                      "JNDI name %s refers to %s, which these files do not define",
                      importer_quote(importer, destination->jndi_name),
                      importer_quote(importer, name));
}

char *jndi_add_destination(Importer *importer, const JmsDestination *destination)
{
    const char *name = destination->name ? destination->name : "";
    const char *bus = unless(destination->bus, "");
    const char *space = destination->is_topic ? unless(destination->topic_space, "") : NULL;
    if (g_strcmp0(space, DEFAULT_TOPIC_SPACE) == 0)
        space = NULL;
    if (is_wanted(destination->jndi_name) && (space || !destination->is_topic))
        note_if_undefined(importer, destination, space ? space : name);

    FilePosition position = destination->position;
    g_autoptr(GString) properties = g_string_new(NULL);
    add_property(importer, position, properties, "deliveryMode",
                 unless(destination->delivery_mode, "Application"));
    add_property(importer, position, properties, "priority", unless(destination->priority, ""));
    add_property(importer, position, properties, "timeToLive",
                 unless(destination->time_to_live, ""));
    if (properties->len > 0 && bus == NULL && space == NULL)
        properties->str[0] = '?';

    /* Qpid JMS sends the type as a capability, so only the empty topic needs a prefix. */
    g_autofree char *base = address_format(*name ? PREFIX_NONE : PREFIX_TOPIC, name, bus, space);
    char *address = g_strconcat(base, properties->str, NULL);
    add_entry(importer, position, destination->is_topic ? "topic" : "queue", destination->jndi_name,
              address);
    return address;
}

void jndi_add_factory(Importer *importer, FilePosition position, const char *jndi_name,
                      const char *bus, const char *client_id)
{
    g_autofree char *listener = importer_url(importer, bus);
    g_autoptr(GString) url = g_string_new(listener);
    if (unless(client_id, "")) {
        g_string_append(url, "?jms.clientID=");
        g_string_append_uri_escaped(url, client_id, NULL, false);
    }
    add_entry(importer, position, "connectionfactory", jndi_name, url->str);
}

void jndi_note_activation_spec(Importer *importer, FilePosition position, const char *name)
{
    IMPORTER_NOTE(importer, position,
                  "activation specification %s is not carried over: it belongs to the application "
                  "server's resource adapter",
                  importer_quote(importer, name ? name : ""));
}

char *jndi_text(const Importer *importer)
{
    GString *out = g_string_new(NULL);
    properties_append(out, "java.naming.factory.initial",
                      "org.apache.qpid.jms.jndi.JmsInitialContextFactory");
    g_autoptr(GList) lines =
        g_list_sort(g_hash_table_get_values(importer->jndi), (GCompareFunc)strcmp);
    for (const GList *line = lines; line; line = line->next)
        g_string_append(out, line->data);
    return g_string_free(out, false);
}

#include "config/websphere/side_by_side.h"
#include "config/websphere/liberty.h"

/* Liberty refuses two versions of one feature, and features of two EE levels. */
#define BRINGS_SERVLET                                                                             \
    "servlet|javaee|jakartaee|webProfile|microProfile|jaxrs|jaxws|jsp|jsf|faces|pages|restfulWS|"  \
    "xmlWS|websocket"
#define BRINGS_CLIENT "wasJmsClient|messagingClient|javaee|jakartaee"

/* The first row that some feature matches gives the servlet feature of the server's EE level. */
static const struct {
    const char *pattern, *servlet;
} LEVELS[] = {
    {"(messaging|wasJms)Server$", "servlet"},
    {"cdi-4.1|persistence-3.2|concurrent-3.1|appSecurity-6.0|validation-3.1", "servlet-6.1"},
    {"cdi-3.0|persistence-3.0|messaging-3.0|connectors-2.0|jsonp-2.0|jsonb-2.0|concurrent-2.0|"
     "appSecurity-4.0|mail-2.0|xmlBinding-3.0",
     "servlet-5.0"},
    {LIBERTY_JAKARTA, "servlet-6.0"},
    {"cdi-2.0|jpa-2.2|beanValidation-2.0|jsonp-1.1|jsonb-1.0|javaMail-1.6|appSecurity-3.0",
     "servlet-4.0"},
    {"", "servlet-3.1"},
};

static const Element *source_of_bus(const Importer *importer, const char *name)
{
    return importer_source(importer,
                           topology_find(importer->topology, DEFINITION_BUS, name, NULL, name));
}

/* Linked buses need names that differ. */
static char *name_for(const Importer *importer, const char *name, const char *bus)
{
    return importer->buses->len > 1 ? g_strjoin("-", name, bus, NULL) : g_strdup(name);
}

static bool link_bus(Importer *importer, const char *bus, const char *name, GError **error)
{
    const Element *source = source_of_bus(importer, bus);
    if (!name_check(DEFINITION_FOREIGN_BUS, name, error))
        return false;
    if (topology_find(importer->topology, DEFINITION_BUS, name, NULL, name) ||
        topology_find(importer->topology, DEFINITION_FOREIGN_BUS, bus, NULL, name))
        return bus_fail(error, BUS_ERROR_INVALID,
                        "--side-by-side needs a new name for the old bus, and '%s' is taken", name);
    Definition *old_bus =
        importer_define(importer, source, DEFINITION_FOREIGN_BUS, bus, NULL, name);
    importer_set_text(importer, old_bus, "kind", "jms");

    g_autoptr(GPtrArray) definitions = topology_sorted(importer->topology);
    for (guint i = 0; i < definitions->len; i++) {
        Definition *definition = definitions->pdata[i];
        bool is_queue = definition->kind == DEFINITION_QUEUE;
        if (!g_str_equal(definition->bus, bus))
            continue;
        if (definition->origin == ORIGIN_SYSTEM && !is_queue)
            definition =
                importer_define(importer, source, definition->kind, bus, NULL, definition->name);
        if (definition->kind == DEFINITION_TOPIC_SPACE)
            importer_set_text(importer, definition, "shared_with", name);
        else if (is_queue && !g_str_equal(definition->name, SYSTEM_EXCEPTION_DESTINATION))
            importer_set_text(importer, definition, "hosted_on", name);
    }
    return true;
}

/* The old buses go on mapping, and a second way would bring each publication twice. */
static void drop_mappings_within_cell(Importer *importer)
{
    g_autoptr(GPtrArray) definitions = topology_sorted(importer->topology);
    for (guint i = 0; i < definitions->len; i++) {
        const Definition *mapping = definitions->pdata[i];
        if (mapping->kind != DEFINITION_MAPPING ||
            !topology_find(importer->topology, DEFINITION_BUS, mapping->scope, NULL,
                           mapping->scope))
            continue;
        IMPORTER_NOTE(importer, importer_source(importer, mapping)->position,
                      "the mapping of %s from bus %s is left to the old buses; add it when you "
                      "delete the shared_with lines",
                      importer_quote(importer, mapping->name),
                      importer_quote(importer, mapping->scope));
        g_hash_table_remove(importer->topology->definitions, mapping->key);
    }
}

bool side_by_side_link(Importer *importer, const char *name, GError **error)
{
    for (guint i = 0; i < importer->buses->len; i++) {
        g_autofree char *own = name_for(importer, name, importer->buses->pdata[i]);
        if (!link_bus(importer, importer->buses->pdata[i], own, error))
            return false;
    }
    drop_mappings_within_cell(importer);
    return true;
}

json_t *side_by_side_settings(const Importer *importer, const char *name)
{
    json_t *files = json_object();
    for (guint i = 0; i < importer->buses->len; i++) {
        const char *bus = importer->buses->pdata[i];
        g_autofree char *url = importer_url(importer, bus);
        g_autofree char *own = name_for(importer, name, bus);
        g_autofree char *stem = name_for(importer, "busbridge-connector", bus);
        g_autofree char *file = g_strconcat(stem, ".properties", NULL);
        g_autoptr(GString) text = g_string_new(
            "# The JMS connector's settings. Across a network, add TLS and a login.\n");
        g_string_append_printf(text, "url=%s\nbus=%s\nforeign_bus=%s\n", url, bus, own);
        g_string_replace(text, "\\", "\\\\", 0);
        json_object_set_new(files, g_strdelimit(file, "/", '_'), json_string(text->str));
    }
    return files;
}

static void append_features(GString *xml, const Element *server)
{
    size_t level = 0;
    while (level + 1 < G_N_ELEMENTS(LEVELS) && !liberty_has_feature(server, LEVELS[level].pattern))
        level++;
    bool jakarta = liberty_has_feature(server, LIBERTY_JAKARTA), versionless = level == 0;
    const char *features[] = {
        versionless ? "jndi" : "jndi-1.0",
        liberty_has_feature(server, BRINGS_SERVLET) ? NULL : LEVELS[level].servlet,
        liberty_has_feature(server, BRINGS_CLIENT) ? NULL
        : jakarta ? (versionless ? "messagingClient" : "messagingClient-3.0")
                  : (versionless ? "wasJmsClient" : "wasJmsClient-2.0"),
    };
    g_string_append(xml, "  <featureManager>\n");
    for (size_t i = 0; i < G_N_ELEMENTS(features); i++)
        if (features[i] != NULL)
            g_string_append_printf(xml, "    <feature>%s</feature>\n", features[i]);
    g_string_append(xml, "  </featureManager>\n");
}

char *side_by_side_liberty(const Importer *importer)
{
    static const char *const QUEUES[][2] = {{"State", CONNECTOR_STATE_QUEUE},
                                            {"Replies", CONNECTOR_REPLY_QUEUE},
                                            {"Exceptions", SYSTEM_EXCEPTION_DESTINATION}};
    const Element *server = source_of_bus(importer, importer->buses->pdata[0]);
    if (importer->variables == NULL)
        return NULL;

    GString *xml = g_string_new("<server>\n");
    append_features(xml, server);
    g_string_append(xml, "  <messagingEngine>\n"
                         "    <queue id=\"" CONNECTOR_STATE_QUEUE
                         "\" failedDeliveryPolicy=\"KEEP_TRYING\"/>\n"
                         "    <queue id=\"" CONNECTOR_REPLY_QUEUE "\"/>\n"
                         "  </messagingEngine>\n"
                         "  <jmsConnectionFactory jndiName=\"jms/busbridge/ConnectionFactory\">\n"
                         "    <properties.wasJms persistentMapping=\"AssuredPersistent\"/>\n"
                         "  </jmsConnectionFactory>\n");
    for (size_t i = 0; i < G_N_ELEMENTS(QUEUES); i++)
        g_string_append_printf(xml,
                               "  <jmsQueue jndiName=\"jms/busbridge/%s\">\n"
                               "    <properties.wasJms queueName=\"%s\"/>\n"
                               "  </jmsQueue>\n",
                               QUEUES[i][0], QUEUES[i][1]);
    g_string_append_printf(xml,
                           "  <webApplication id=\"busbridge-connector\"\n"
                           "      location=\"${server.config.dir}/busbridge-connector-%s.war\"/>\n"
                           "</server>\n",
                           liberty_has_feature(server, LIBERTY_JAKARTA) ? "jakarta" : "javax");
    return g_string_free(xml, FALSE);
}

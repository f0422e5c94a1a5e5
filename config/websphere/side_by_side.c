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

static const Element *source_of_bus(const Importer *importer)
{
    const char *name = importer->buses->pdata[0];
    return importer_source(importer,
                           topology_find(importer->topology, DEFINITION_BUS, name, NULL, name));
}

bool side_by_side_link(Importer *importer, const char *name, GError **error)
{
    if (importer->buses->len != 1)
        return bus_fail(error, BUS_ERROR_INVALID,
                        "--side-by-side takes one bus at a time, and this cell has %u",
                        importer->buses->len);
    const char *bus = importer->buses->pdata[0];
    if (!name_check(DEFINITION_FOREIGN_BUS, name, error))
        return false;
    if (g_str_equal(name, bus) ||
        topology_find(importer->topology, DEFINITION_FOREIGN_BUS, bus, NULL, name))
        return bus_fail(error, BUS_ERROR_INVALID,
                        "--side-by-side needs a new name for the old bus, and '%s' is taken", name);
    Definition *old_bus =
        importer_define(importer, source_of_bus(importer), DEFINITION_FOREIGN_BUS, bus, NULL, name);
    importer_set_text(importer, old_bus, "kind", "jms");

    g_autoptr(GPtrArray) definitions = topology_sorted(importer->topology);
    for (guint i = 0; i < definitions->len; i++) {
        Definition *definition = definitions->pdata[i];
        bool is_queue = definition->kind == DEFINITION_QUEUE;
        if (definition->origin == ORIGIN_SYSTEM && !is_queue)
            definition = importer_define(importer, source_of_bus(importer), definition->kind, bus,
                                         NULL, definition->name);
        if (definition->kind == DEFINITION_TOPIC_SPACE)
            importer_set_text(importer, definition, "shared_with", name);
        else if (is_queue && !g_str_equal(definition->name, SYSTEM_EXCEPTION_DESTINATION))
            importer_set_text(importer, definition, "hosted_on", name);
    }
    return true;
}

char *side_by_side_settings(const Importer *importer, const char *name)
{
    g_autofree char *url = importer_url(importer, NULL);
    g_autoptr(GString) text = g_string_new(NULL);
    g_string_printf(text, "url=%s\nbus=%s\nforeign_bus=%s\n", url,
                    (char *)importer->buses->pdata[0], name);
    g_string_replace(text, "\\", "\\\\", 0);
    return g_strconcat("# The JMS connector's settings. Across a network, add TLS and a login.\n",
                       text->str, NULL);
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
    const Element *server = source_of_bus(importer);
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

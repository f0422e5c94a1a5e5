/* What a Liberty server's messaging engine and JMS resources mean here. */
#include "config/websphere/liberty.h"
#include "config/websphere/adapter.h"
#include "config/websphere/jndi.h"

#define DEFAULT_QUEUE "Default.Queue"
#define NO_PLACE "neither jndi.properties nor the resource adapter's XML has a place for it"
#define DEAD "Liberty ignores it too"

static void note_setting(Importer *importer, const Definition *definition, XmlSetting setting,
                         const char *usual, const char *why)
{
    g_autofree char *subject = definition_describe(definition);
    if (setting.text && !setting_is(setting, usual))
        IMPORTER_NOTE(importer, setting.position, "%s of %s is not carried over: %s", setting.name,
                      subject, why);
}

static void write_out_defaults(Importer *importer, Definition *definition)
{
    /* A limit on the last resort for dead letters would only make them block their queues. */
    if (strcmp(definition->name, SYSTEM_EXCEPTION_DESTINATION) != 0)
        importer_set_text(importer, definition, "max_depth", WEBSPHERE_MAX_DEPTH);
}

static void import_attributes(Importer *importer, const Element *element, Definition *definition)
{
    static const struct {
        const char *theirs, *ours;
    } SAME[] = {
        {"maxMessageDepth", "max_depth"},        {"maxRedeliveryCount", "max_failed_deliveries"},
        {"sendAllowed", "send_allowed"},         {"receiveAllowed", "receive_allowed"},
        {"maintainStrictOrder", "strict_order"},
    };
    write_out_defaults(importer, definition);
    for (size_t i = 0; i < G_N_ELEMENTS(SAME); i++)
        importer_set(importer, definition, SAME[i].ours,
                     importer_get(importer, element, SAME[i].theirs));
    importer_set_exception(importer, definition,
                           importer_get(importer, element, "exceptionDestination"));

    XmlSetting policy = importer_get(importer, element, "failedDeliveryPolicy");
    if (setting_is(policy, "KEEP_TRYING"))
        importer_retry_forever(importer, definition);
    else
        note_setting(importer, definition, policy, "SEND_TO_EXCEPTION_DESTINATION",
                     "failed messages go to the exception destination, and are never discarded");
    note_setting(importer, definition, importer_get(importer, element, "redeliveryInterval"),
                 "5000", NO_COUNTERPART);
}

static void import_alias(Importer *importer, const Element *element, Definition *alias)
{
    XmlSetting target = importer_get(importer, element, "targetDestination");
    importer_set_text(importer, alias, "target",
                      target.text || target.unresolved ? NULL : DEFAULT_QUEUE);
    importer_set(importer, alias, "target", target);
    /* Liberty's alias cannot reopen a closed target, as ours would. */
    XmlSetting allowed = importer_get(importer, element, "sendAllowed");
    if (!setting_is(allowed, "true"))
        importer_set(importer, alias, "send_allowed", allowed);
}

static void import_destinations(Importer *importer, const Element *engine, const char *bus,
                                const char *tag, DefinitionKind kind)
{
    guint at = 0;
    for (const Element *element = NULL; (element = element_next(engine, tag, &at));) {
        const char *id = element_value(element, "id");
        Definition *definition = importer_define(importer, element, kind, bus, NULL, id);
        if (definition == NULL)
            continue;
        g_autofree char *subject = definition_describe(definition);
        if (strstr(id, "${"))
            IMPORTER_NOTE(importer, element->position,
                          "%s keeps its name as written: Liberty expands no variable in an id",
                          subject);
        if (kind == DEFINITION_ALIAS)
            import_alias(importer, element, definition);
        else
            import_attributes(importer, element, definition);
        note_setting(
            importer, definition, importer_get(importer, element, "forceReliability"),
            "AssuredPersistent",
            "busbridge has no ceiling on reliability, and stores every persistent message");
        importer_note_unused(importer, element, subject, DEAD);
    }
}

static void add_if_absent(Importer *importer, const Element *engine, DefinitionKind kind,
                          const char *bus, const char *name)
{
    const Definition *found = topology_find(importer->topology, kind, bus, NULL, name);
    if (found == NULL || found->origin == ORIGIN_SYSTEM)
        write_out_defaults(importer, importer_define(importer, engine, kind, bus, NULL, name));
}

static void import_engine(Importer *importer, const Element *engine, Definition *bus)
{
    /* On a clash of names, this is Liberty's order too. */
    import_destinations(importer, engine, bus->name, "queue", DEFINITION_QUEUE);
    add_if_absent(importer, engine, DEFINITION_QUEUE, bus->name, DEFAULT_QUEUE);
    import_destinations(importer, engine, bus->name, "topicSpace", DEFINITION_TOPIC_SPACE);
    add_if_absent(importer, engine, DEFINITION_TOPIC_SPACE, bus->name, DEFAULT_TOPIC_SPACE);
    import_destinations(importer, engine, bus->name, "alias", DEFINITION_ALIAS);
    element_value(engine, "id");
    liberty_import_roles(importer, element_child(engine, "messagingSecurity"), bus);
    importer_note_unused(importer, engine, "the messaging engine", NO_COUNTERPART);
}

/* A duration such as 90, 90s or 1m30s, as whole seconds. Other text comes back unchanged. */
static char *in_seconds(const char *duration)
{
    static const struct {
        const char *name;
        gint64 milliseconds;
    } UNITS[] = {{"ms", 1}, {"s", 1000}, {"m", 60000}, {"h", 3600000}, {"d", 86400000}, {"", 1000}};
    gint64 total = 0;
    for (const char *at = duration; at && *at;) {
        char *unit = NULL;
        gint64 count = g_ascii_strtoll(at, &unit, 10);
        if (!g_ascii_isdigit(*at) || count > INT32_MAX || total > INT64_MAX / 2)
            return g_strdup(duration);
        size_t i = 0;
        while (!g_str_has_prefix(unit, UNITS[i].name))
            i++;
        total += count * UNITS[i].milliseconds;
        at = unit + strlen(UNITS[i].name);
    }
    /* Liberty's default is 0, which leaves the lifetime to the producer. */
    return total >= 1000 ? g_strdup_printf("%" G_GINT64_FORMAT, total / 1000) : NULL;
}

/* Liberty reads timeToLive as seconds, and then applies that number as milliseconds. */
static char *time_to_live_of(Importer *importer, const Element *properties)
{
    XmlSetting written = importer_get(importer, properties, "timeToLive");
    char *applied = in_seconds(written.text);
    if (applied && strcmp(applied, written.text) != 0)
        IMPORTER_NOTE(importer, written.position,
                      "timeToLive %s becomes %s ms, which is what Liberty applies",
                      importer_quote(importer, written.text), applied);
    return applied;
}

static void import_jms_destination(Importer *importer, const Element *element,
                                   const Element *properties, const char *jndi_name)
{
    bool is_topic = element_is(element, "jmsTopic");
    XmlSetting name = importer_get(importer, properties, is_topic ? "topicName" : "queueName");
    XmlSetting space =
        is_topic ? importer_get(importer, properties, "topicSpace") : (XmlSetting){0};
    g_autofree char *time_to_live = time_to_live_of(importer, properties);
    const char *usual = is_topic ? "Default.Topic" : DEFAULT_QUEUE;
    JmsDestination destination = {
        .position = element->position,
        .jndi_name = name.unresolved || space.unresolved ? NULL : jndi_name,
        .is_topic = is_topic,
        .name = name.text && (*name.text || is_topic) ? name.text : usual,
        .topic_space = space.text,
        .delivery_mode = importer_get(importer, properties, "deliveryMode").text,
        .priority = importer_get(importer, properties, "priority").text,
        .time_to_live = time_to_live,
    };
    g_autofree char *address = jndi_add_destination(importer, &destination);
    if (!name.unresolved && !space.unresolved)
        adapter_add_resource(importer, element, properties, address);
}

static void import_jms_resource(Importer *importer, const Element *element)
{
    const char *jndi_name = importer_get(importer, element, "jndiName").text;
    const char *label = jndi_name ? jndi_name : element_value(element, "id");
    if (jndi_is_connectors(jndi_name))
        return;
    g_autofree char *quoted = text_quote(label ? label : "");
    g_autofree char *subject = g_strdup_printf("%s %s", element->name, quoted);
    const Element *properties = element_child(element, "properties.wasJms");
    if (properties == NULL) {
        IMPORTER_NOTE(
            importer, element->position,
            "%s is not carried over: it has no properties.wasJms, so it belongs to another "
            "provider",
            subject);
        return;
    }
    if (g_str_has_suffix(element->name, "ConnectionFactory"))
        jndi_add_factory(importer, element->position, jndi_name, NULL,
                         importer_get(importer, properties, "clientID").text);
    if (element_is(element, "jmsQueue") || element_is(element, "jmsTopic"))
        import_jms_destination(importer, element, properties, jndi_name);
    else
        adapter_add_resource(importer, element, properties, NULL);
    element_value(element, "id");
    importer_note_unused(importer, element, subject, NO_PLACE);
    importer_note_unused(importer, properties, subject, NO_PLACE);
}

bool liberty_has_feature(const Element *server, const char *pattern)
{
    g_autofree char *anchored = g_strdup_printf("^\\s*(%s)", pattern);
    const Element *features = element_child(server, "featureManager");
    guint at = 0;
    for (const Element *feature = NULL; (feature = element_next(features, "feature", &at));)
        if (g_regex_match_simple(anchored, feature->text->str, G_REGEX_CASELESS, 0))
            return true;
    return false;
}

bool liberty_import(Importer *importer, const char *server_xml, const char *bus_name,
                    GError **error)
{
    static const char *const JMS_RESOURCES[] = {"jmsQueue",
                                                "jmsTopic",
                                                "jmsConnectionFactory",
                                                "jmsQueueConnectionFactory",
                                                "jmsTopicConnectionFactory",
                                                "jmsActivationSpec",
                                                NULL};
    const Element *server = liberty_read_server(importer, server_xml, error);
    if (server == NULL || !name_check(DEFINITION_BUS, bus_name, error))
        return false;
    Definition *bus = importer_define(importer, server, DEFINITION_BUS, NULL, NULL, bus_name);
    const Element *engine = element_child(server, "messagingEngine");
    if (engine == NULL &&
        liberty_has_feature(server, "wasJmsServer|messagingServer|javaee-|jakartaee-"))
        engine = element_new(importer->files, "messagingEngine", server->position);
    if (engine)
        import_engine(importer, engine, bus);
    else
        IMPORTER_NOTE(importer, server->position,
                      "this server has no messaging engine, so it defines no destinations");
    liberty_import_roles(importer, element_child(server, "messagingSecurity"), bus);
    liberty_import_registry(importer, server, bus);
    importer_finish(importer);

    for (guint i = 0; i < server->children->len; i++) {
        const Element *element = server->children->pdata[i];
        if (g_strv_contains(JMS_RESOURCES, element->name))
            import_jms_resource(importer, element);
        else if (element_is(element, "wasJmsEndpoint"))
            IMPORTER_NOTE(
                importer, element->position,
                "wasJmsEndpoint is not carried over: clients connect to the AMQP listener");
    }
    adapter_finish(importer, server);
    return true;
}

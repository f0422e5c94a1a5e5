#include "config/websphere/adapter.h"
#include "config/websphere/liberty.h"

#define DEFAULT_FACTORY "DefaultJMSConnectionFactory"
#define OWN_DEFAULT_FACTORY " id=\"busbridge.default\" javaCompDefaultName=\"" DEFAULT_FACTORY "\""
#define DEFAULT_CLIENT_ID "clientID" /* Liberty's. */

static void put_attribute(GString *out, const char *name, const char *value)
{
    g_autofree char *escaped = g_markup_escape_text(value, -1);
    g_string_append_printf(out, " %s=\"%s\"", name, escaped);
}

/* As written, since the same server resolves its variables. NULL if it is absent. */
static const char *written(const Element *element, const char *name)
{
    const char *value = element_value(element, name);
    const Element *child = value ? NULL : element_child(element, name);
    return child ? child->text->str : value;
}

static void copy_attributes(GString *out, const Element *element, const char *const *names)
{
    for (; *names; names++)
        if (written(element, *names))
            put_attribute(out, *names, written(element, *names));
}

static void copy_connection_manager(GString *out, const Element *factory)
{
    const Element *pool = element_child(factory, "connectionManager");
    if (pool == NULL)
        return;
    g_string_append(out, "    <connectionManager");
    for (guint i = 0; i < pool->attributes->len; i++) {
        const XmlAttribute *attribute = &g_array_index(pool->attributes, XmlAttribute, i);
        put_attribute(out, attribute->name, attribute->value);
    }
    g_string_append(out, "/>\n");
}

/* A password is copied only where it is a variable's name; any other is left to a note. */
static void copy_login(GString *out, const Element *properties)
{
    copy_attributes(out, properties, (const char *const[]){"userName", NULL});
    XmlAttribute *password = element_attribute(properties, "password");
    if (password == NULL)
        return;
    password->used = g_regex_match_simple("^\\$\\{[^}]*\\}$", password->value, 0, 0);
    if (password->used)
        put_attribute(out, "password", password->value);
}

static bool is_default_factory(const Element *element)
{
    return element_is(element, "jmsConnectionFactory") &&
           g_strcmp0(element_value(element, "id"), DEFAULT_FACTORY) == 0;
}

void adapter_add_resource(Importer *importer, const Element *element, const Element *properties,
                          const char *address)
{
    static const char *const OF_ANY[] = {"jndiName",
                                         "connectionManagerRef",
                                         "containerAuthDataRef",
                                         "authDataRef",
                                         "maxEndpoints",
                                         "recoveryAuthDataRef",
                                         "autoStart",
                                         NULL};
    static const char *const OF_ACTIVATION[] = {"destinationRef",
                                                "destinationLookup",
                                                "destinationType",
                                                "connectionFactoryLookup",
                                                "messageSelector",
                                                "acknowledgeMode",
                                                "subscriptionDurability",
                                                "subscriptionName",
                                                "clientId",
                                                "maxConcurrency",
                                                NULL};
    GString *out = importer->adapter;
    g_string_append_printf(out, "  <%s", element->name);
    if (is_default_factory(element))
        g_string_append(out, OWN_DEFAULT_FACTORY);
    else
        copy_attributes(out, element, (const char *const[]){"id", NULL});
    copy_attributes(out, element, OF_ANY);
    g_string_append(out, ">\n");
    copy_connection_manager(out, element);
    g_string_append(out, "    <properties.busbridge");
    if (address != NULL) {
        put_attribute(out, "address", address);
    } else if (element_is(element, "jmsActivationSpec")) {
        copy_attributes(out, properties, OF_ACTIVATION);
        copy_login(out, properties);
    } else {
        const char *client_id = written(properties, "clientID");
        put_attribute(out, "clientID", client_id ? client_id : DEFAULT_CLIENT_ID);
        copy_login(out, properties);
    }
    g_string_append_printf(out, "/>\n  </%s>\n", element->name);
}

static bool has_default_factory(const Element *server)
{
    guint at = 0;
    for (const Element *factory; (factory = element_next(server, "jmsConnectionFactory", &at));)
        if (is_default_factory(factory))
            return true;
    return false;
}

/* Features of different editions do not load together. The bus's own do not tell 9 from 10. */
static const char *features_for(const Element *server)
{
    static const char EDITION_9[] =
        "messaging-3.0|connectors-2.0|servlet-5|cdi-3|pages-3.0|faces-3|restfulWS-3.0|"
        "persistence-3.0|appSecurity-4|jakartaee-9|webProfile-9";
    const char *features = "jms-2.0";
    if (liberty_has_feature(server, LIBERTY_JAKARTA))
        features = liberty_has_feature(server, EDITION_9) ? "messaging-3.0" : "messaging-3.1";
    return features;
}

void adapter_finish(Importer *importer, const Element *server)
{
    const char *feature = features_for(server);
    bool javax = g_str_has_prefix(feature, "jms");
    g_autofree char *url = importer_url(importer, NULL);
    g_autofree char *head = g_strdup_printf(
        "<!-- Points this server's JMS resources at busbridge. Remove the bus's features. -->\n"
        "<server>\n"
        "  <featureManager>\n"
        "    <feature>%s</feature>\n"
        "%s"
        "    <feature>jndi-1.0</feature>\n"
        "  </featureManager>\n"
        "  <resourceAdapter id=\"busbridge\"\n"
        "                   location=\"${server.config.dir}/busbridge-adapter-%s.rar\">\n"
        "    <properties.busbridge url=\"%s\"/>\n"
        "  </resourceAdapter>\n",
        feature, javax ? "    <feature>jca-1.7</feature>\n" : "", javax ? "javax" : "jakarta", url);
    g_string_prepend(importer->adapter, head);
    /* The bus's client defines this one by itself, with properties that cannot be taken away. An
     * injection takes any default that runs, so it gets a condition that OSGi never meets. */
    g_string_append(importer->adapter,
                    "  <!-- Turns off Liberty's own default factory. -->\n"
                    "  <jmsConnectionFactory id=\"" DEFAULT_FACTORY
                    "\" javaCompDefaultName=\"Unused\"\n"
                    "      osgi.ds.satisfying.condition.target=\"(osgi.condition.id=never)\"/>\n");
    if (!has_default_factory(server))
        g_string_append(importer->adapter,
                        "  <jmsConnectionFactory" OWN_DEFAULT_FACTORY ">\n"
                        "    <properties.busbridge clientID=\"" DEFAULT_CLIENT_ID "\"/>\n"
                        "  </jmsConnectionFactory>\n");
    g_string_append(importer->adapter, "</server>\n");
}

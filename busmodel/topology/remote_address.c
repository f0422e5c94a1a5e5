#include "busmodel/topology/remote_address.h"

enum { MQLIGHT_LONGEST_TIMEOUT = 30 * 24 * 60 * 60 };

void remote_terminus_clear(RemoteTerminus *terminus)
{
    g_free(terminus->address);
    g_free(terminus->link_name);
    *terminus = (RemoteTerminus){0};
}

/* NULL unless `text` starts with `prefix`, which may be NULL. */
static const char *after(const char *text, const char *prefix)
{
    return prefix != NULL && g_str_has_prefix(text, prefix) ? text + strlen(prefix) : NULL;
}

/* An AMQP channel opens objects of its own queue manager alone. */
static bool strip_queue_manager(const Definition *foreign_bus, char *name, GError **error)
{
    const char *own = definition_text(foreign_bus, "virtual_host");
    char *at = strrchr(name, '@');
    if (at == NULL)
        return true;
    if (own != NULL && strcmp(at + 1, own) != 0)
        return bus_fail(error, BUS_ERROR_NOT_FOUND,
                        "the AMQP channel of queue manager '%s' cannot reach '%s'; send to a "
                        "remote queue definition on '%s' instead",
                        own, name, own);
    *at = '\0';
    return true;
}

bool remote_target(const Definition *foreign_bus, const char *name, bool topic,
                   RemoteTerminus *terminus, GError **error)
{
    const BrokerProfile *profile = profile_of(foreign_bus);
    const char *prefix = topic ? profile->topic_prefix : profile->queue_prefix;

    if (after(name, profile->whole_address_prefix) != NULL) {
        terminus->address = g_strdup(name);
        return true;
    }
    g_autofree char *spelled =
        profile->escapes_names ? g_uri_escape_string(name, NULL, false) : g_strdup(name);
    if (profile->queue_managers && !topic && !strip_queue_manager(foreign_bus, spelled, error))
        return false;

    terminus->address = g_strconcat(prefix ? prefix : "", spelled, NULL);
    if (profile->capabilities)
        terminus->capability = topic ? "topic" : "queue";
    if (profile->topic_names_link && topic)
        terminus->link_name = g_strdup(name);
    return true;
}

char *remote_name(const Definition *foreign_bus, const char *address, bool *topic)
{
    const BrokerProfile *profile = profile_of(foreign_bus);
    const struct {
        const char *prefix;
        bool topic;
    } forms[] = {{profile->queue_prefix, false},
                 {profile->topic_prefix, true},
                 {"queue:///", false},
                 {"queue://", false},
                 {"topic://", true}};

    for (size_t i = 0; i < G_N_ELEMENTS(forms); i++) {
        const char *name = after(address, forms[i].prefix);
        if (name == NULL)
            continue;
        *topic = forms[i].topic;
        char *plain = profile->escapes_names ? g_uri_unescape_string(name, NULL) : NULL;
        return plain ? plain : g_strdup(name);
    }
    /* IBM MQ pads its names with blanks. */
    return profile->queue_managers ? g_strchomp(g_strdup(address)) : g_strdup(address);
}

static void replace_text(char **text, char *with)
{
    g_free(*text);
    *text = with;
}

static bool subscribe(const Definition *foreign_bus, const char *topic, RemoteTerminus *terminus,
                      GError **error)
{
    const BrokerProfile *profile = profile_of(foreign_bus);

    switch (profile->subscribe) {
    case SUBSCRIBE_DURABLE_SOURCE:
        terminus->link_name = g_strjoin(".", "busbridge", foreign_bus->bus, topic, NULL);
        terminus->durable = terminus->subscribes = true;
        return true;
    case SUBSCRIBE_MQLIGHT:
        replace_text(&terminus->address, g_strconcat("private:", topic, NULL));
        replace_text(&terminus->link_name, g_strdup(terminus->address));
        terminus->timeout = MQLIGHT_LONGEST_TIMEOUT;
        terminus->subscribes = true;
        return true;
    case SUBSCRIBE_ENTITY:
        if (strstr(topic, "/subscriptions/") == NULL)
            replace_text(&terminus->address,
                         g_strconcat(topic, "/subscriptions/", foreign_bus->bus, NULL));
        return true;
    default:
        return bus_fail(error, BUS_ERROR_INVALID,
                        "%s delivers only from queues: bind one to '%s' and pull from that",
                        profile->name, topic);
    }
}

bool remote_source(const Definition *foreign_bus, const char *from, RemoteTerminus *terminus,
                   GError **error)
{
    if (profile_of(foreign_bus)->link_protocol) {
        terminus->address = g_strdup(from);
        terminus->subscribes = after(from, "topic://") || after(from, "dsub://");
        return true;
    }

    g_auto(Address) address = {0};
    if (!address_parse(from, false, &address, error))
        return false;
    bool topic = address.prefix == PREFIX_TOPIC || address.prefix == PREFIX_DSUB;
    return remote_target(foreign_bus, address.name, topic, terminus, error) &&
           (!topic || subscribe(foreign_bus, address.name, terminus, error));
}

char *remote_hostname(const Definition *foreign_bus)
{
    const BrokerProfile *profile = profile_of(foreign_bus);
    const char *host = definition_text(foreign_bus, "virtual_host");
    if (profile->link_protocol)
        return g_strdup(foreign_bus->name);
    if (host == NULL || profile->queue_managers)
        return NULL;
    return g_strconcat(profile->host_prefix ? profile->host_prefix : "", host, NULL);
}

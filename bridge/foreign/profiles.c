#include "bridge/foreign/profiles.h"
#include "busmodel/message/message_edit.h"

#define STABLE_ID_PREFIX "ID:busbridge:"

/* Rejections that say nothing against the message itself. */
static const char *const PASSING_CONDITIONS[] = {
    "amqp:resource-limit-exceeded", "amqp:resource-locked",  "amqp:internal-error",
    "com.microsoft:server-busy",    "com.microsoft:timeout", NULL,
};

void remote_terminus_clear(RemoteTerminus *node)
{
    g_free(node->address);
    g_free(node->link_name);
    *node = (RemoteTerminus){0};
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

bool profile_target(const Definition *foreign_bus, const char *name, bool topic,
                    RemoteTerminus *node, GError **error)
{
    const BrokerProfile *profile = profile_of(foreign_bus);
    const char *prefix = topic ? profile->topic_prefix : profile->queue_prefix;

    if (profile->whole_address_prefix && g_str_has_prefix(name, profile->whole_address_prefix)) {
        node->address = g_strdup(name);
        return true;
    }
    g_autofree char *spelled =
        profile->escapes_names ? g_uri_escape_string(name, NULL, false) : g_strdup(name);
    if (profile->queue_managers && !topic && !strip_queue_manager(foreign_bus, spelled, error))
        return false;

    node->address = g_strconcat(prefix ? prefix : "", spelled, NULL);
    if (profile->capabilities)
        node->capability = topic ? "topic" : "queue";
    if (profile->topic_names_link && topic)
        node->link_name = g_strdup(name);
    return true;
}

static void replace_text(char **text, char *with)
{
    g_free(*text);
    *text = with;
}

bool profile_source(const Definition *foreign_bus, const char *from, RemoteTerminus *node,
                    GError **error)
{
    const BrokerProfile *profile = profile_of(foreign_bus);
    if (profile->link_protocol) {
        node->address = g_strdup(from);
        return true;
    }

    g_auto(Address) address = {0};
    if (!address_parse(from, false, &address, error))
        return false;
    bool topic = address.prefix == PREFIX_TOPIC || address.prefix == PREFIX_DSUB;
    if (!profile_target(foreign_bus, address.name, topic, node, error))
        return false;
    if (!topic)
        return true;

    switch (profile->subscribe) {
    case SUBSCRIBE_DURABLE_SOURCE:
        node->link_name = g_strjoin(".", "busbridge", foreign_bus->bus, address.name, NULL);
        node->durable = true;
        return true;
    case SUBSCRIBE_MQLIGHT:
        replace_text(&node->address, g_strconcat("private:", address.name, NULL));
        replace_text(&node->link_name, g_strdup(node->address));
        node->timeout = 30 * 24 * 60 * 60;
        return true;
    case SUBSCRIBE_ENTITY:
        if (strstr(address.name, "/subscriptions/") == NULL)
            replace_text(&node->address,
                         g_strconcat(address.name, "/subscriptions/", foreign_bus->bus, NULL));
        return true;
    default:
        return bus_fail(error, BUS_ERROR_INVALID,
                        "%s delivers only from queues: bind one to '%s' and pull from that",
                        profile->name, address.name);
    }
}

char *profile_hostname(const Definition *foreign_bus)
{
    const BrokerProfile *profile = profile_of(foreign_bus);
    const char *host = definition_text(foreign_bus, "virtual_host");
    if (profile->link_protocol)
        return g_strdup(foreign_bus->name);
    if (host == NULL || profile->queue_managers)
        return NULL;
    return g_strconcat(profile->host_prefix ? profile->host_prefix : "", host, NULL);
}

SendResult profile_classify(const BrokerProfile *profile, const Disposition *disposition,
                            bool topic)
{
    switch (disposition->state) {
    case AMQP_ACCEPTED:
        return SEND_DELIVERED;
    case AMQP_REJECTED:
        if (disposition->condition == NULL)
            return profile->bare_rejection_is_full ? SEND_RETRY : SEND_REFUSED;
        return g_strv_contains(PASSING_CONDITIONS, disposition->condition) ? SEND_RETRY
                                                                           : SEND_REFUSED;
    case AMQP_RELEASED:
        return topic && profile->releases_unroutable ? SEND_REFUSED : SEND_RETRY;
    case AMQP_MODIFIED:
        return disposition->outcome == OUTCOME_NOT_HERE ||
                       disposition->outcome == OUTCOME_FAILED_HERE
                   ? SEND_REFUSED
                   : SEND_RETRY;
    default:
        return SEND_RETRY;
    }
}

/* An id that an earlier crossing left would make the broker drop this one as a repeat. */
static bool is_senders_own(WireValue id)
{
    Bytes start = {id.content.data, MIN(id.content.size, strlen(STABLE_ID_PREFIX))};
    return id.type != WIRE_NULL && !bytes_equal(start, bytes_of(STABLE_ID_PREFIX));
}

Message *profile_identify(const BrokerProfile *profile, const Broker *broker, uint64_t entry,
                          Message *message)
{
    const char *property = profile->duplicate_property;
    if (is_senders_own(property ? message_lookup(message, SECTION_APPLICATION, property)
                                : message_property(message, PROPERTY_MESSAGE_ID)))
        return message_ref(message);

    /* With the time of arrival, because a restored store gives out its entry ids again. */
    char id[128];
    g_snprintf(id, sizeof id, STABLE_ID_PREFIX "%s:%" G_GUINT64_FORMAT ":%" G_GINT64_FORMAT,
               broker_identity(broker), entry, message->arrived);
    if (property == NULL)
        return message_with_text_property(message, PROPERTY_MESSAGE_ID, id);

    g_autoptr(GByteArray) pair = g_byte_array_new();
    wire_put_string(pair, property);
    wire_put_string(pair, id);
    return message_with_pairs(message, SECTION_APPLICATION, property,
                              (Bytes){pair->data, pair->len}, 2);
}

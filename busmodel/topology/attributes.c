#include "busmodel/topology/attributes.h"
#include "busmodel/topology/profile.h"

enum {
    BUS = KIND_BIT(DEFINITION_BUS),
    QUEUE = KIND_BIT(DEFINITION_QUEUE),
    SPACE = KIND_BIT(DEFINITION_TOPIC_SPACE),
    ALIAS = KIND_BIT(DEFINITION_ALIAS),
    FOREIGN_BUS = KIND_BIT(DEFINITION_FOREIGN_BUS),
    FOREIGN = KIND_BIT(DEFINITION_FOREIGN_DESTINATION),
    PULL = KIND_BIT(DEFINITION_PULL),
    MAPPING = KIND_BIT(DEFINITION_MAPPING),
    TOPIC = KIND_BIT(DEFINITION_TOPIC),
    LOCAL = QUEUE | SPACE | ALIAS,
    SENDABLE = LOCAL | FOREIGN | FOREIGN_BUS,
};

/* In the order of DeliveryMode. */
static const char *const DELIVERY_MODES[] = {"application", "persistent", "nonpersistent", NULL};

const Attribute ATTRIBUTES[] = {
    {"description", ATTRIBUTE_TEXT, .kinds = BUS | SENDABLE, .help = "Free text for operators"},
    {"target", ATTRIBUTE_NAME, .kinds = ALIAS, .required = true,
     .help = "The destination that the alias stands for"},
    {"target_bus", ATTRIBUTE_NAME, .kinds = ALIAS,
     .help = "The bus of the target, if it is not the alias's own"},

    {"kind", ATTRIBUTE_CHOICE, .kinds = FOREIGN_BUS, .fallback = "busbridge",
     .choices = PROFILE_NAMES, .help = "What kind of product the foreign bus is"},
    {"url", ATTRIBUTE_URL, .list = true, .kinds = FOREIGN_BUS,
     .help = "Where to connect; several are tried in turn"},
    {"next_hop", ATTRIBUTE_NAME, .kinds = FOREIGN_BUS,
     .help = "The foreign bus through which this one is reached"},
    {"inbound", ATTRIBUTE_FLAG, .kinds = FOREIGN_BUS, .fallback = "false",
     .help = "The foreign bus connects to this one; implied by kind jms"},
    {"virtual_host", ATTRIBUTE_NAME, .kinds = FOREIGN_BUS,
     .help = "The virtual host to ask the foreign bus for"},
    {"user", ATTRIBUTE_NAME, .kinds = FOREIGN_BUS,
     .help = "The user to log in as on the foreign bus"},
    {"password_file", ATTRIBUTE_FILE, .kinds = FOREIGN_BUS,
     .help = "A file that holds that user's password"},
    {"certificate_file", ATTRIBUTE_FILE, .kinds = FOREIGN_BUS,
     .help = "The PEM certificate chain to present"},
    {"key_file", ATTRIBUTE_FILE, .kinds = FOREIGN_BUS, .help = "The PEM key of that certificate"},
    {"ca_file", ATTRIBUTE_FILE, .kinds = FOREIGN_BUS,
     .help = "The only authority trusted for the other side's certificate"},
    {"proxy", ATTRIBUTE_ORIGIN, .kinds = FOREIGN_BUS,
     .help = "The HTTP CONNECT proxy to connect through"},
    {"proxy_user", ATTRIBUTE_NAME, .kinds = FOREIGN_BUS,
     .help = "The user to log in as at the proxy"},
    {"proxy_password_file", ATTRIBUTE_FILE, .kinds = FOREIGN_BUS,
     .help = "A file that holds the proxy user's password"},
    {"proxy_ca_file", ATTRIBUTE_FILE, .kinds = FOREIGN_BUS,
     .help = "The only authority trusted for an https:// proxy"},
    {"peer_user", ATTRIBUTE_NAME, .kinds = FOREIGN_BUS,
     .help = "The only user who may act as this link; by default, the one named like the bus"},
    {"to", ATTRIBUTE_ADDRESS, .kinds = PULL, .required = true,
     .help = "The address on this side for the pulled messages"},
    {"selector", ATTRIBUTE_SELECTOR, .kinds = PULL,
     .help = "Pull only the messages that match this JMS selector"},
    {"local", ATTRIBUTE_NAME, .kinds = MAPPING, .required = true,
     .help = "The topic space whose subscribers get the remote space's publications"},

    {"default_priority", ATTRIBUTE_NUMBER, .kinds = SENDABLE, .fallback = "4", .maximum = 9,
     .help = "The priority of a message that has none"},
    {"delivery_mode", ATTRIBUTE_CHOICE, .kinds = SENDABLE, .fallback = "application",
     .choices = DELIVERY_MODES,
     .help = "Whether messages are stored; application lets each message decide"},
    {"max_depth", ATTRIBUTE_NUMBER, .kinds = SENDABLE, .minimum = 1, .maximum = INT64_MAX,
     .help = "The most messages that may wait; no limit when unset"},
    {"max_size", ATTRIBUTE_SIZE, .kinds = SENDABLE, .minimum = 1, .maximum = INT64_C(1) << 50,
     .help = "The most bytes of messages that may wait; no limit when unset"},
    {"max_failed_deliveries", ATTRIBUTE_NUMBER, .kinds = SENDABLE, .fallback = "5", .minimum = 1,
     .maximum = INT32_MAX, .help = "Failed deliveries after which a message is a dead letter"},
    {"exception_destination", ATTRIBUTE_ADDRESS, .kinds = SENDABLE,
     .fallback = SYSTEM_EXCEPTION_DESTINATION, .help = "Where dead letters go"},
    {"redelivery_delay_seconds", ATTRIBUTE_NUMBER, .kinds = LOCAL, .fallback = "0",
     .maximum = INT32_MAX,
     .help = "The wait after a failed delivery; it doubles with each further one"},
    {"max_redelivery_delay_seconds", ATTRIBUTE_NUMBER, .kinds = LOCAL, .minimum = 1,
     .maximum = INT32_MAX,
     .help = "Where that doubling stops; ten times the first wait when unset"},
    {"acknowledge_timeout_seconds", ATTRIBUTE_NUMBER, .kinds = LOCAL, .fallback = "0",
     .maximum = INT32_MAX,
     .help = "How long a consumer may keep a message unacknowledged; 0 for no limit"},
    {"expiry_destination", ATTRIBUTE_ADDRESS, .kinds = QUEUE | SPACE,
     .help = "Where expired messages go; they are discarded when unset"},
    {"send_allowed", ATTRIBUTE_FLAG, .kinds = SENDABLE, .fallback = "true",
     .help = "Whether producers may send"},
    {"receive_allowed", ATTRIBUTE_FLAG, .kinds = LOCAL, .fallback = "true",
     .help = "Whether consumers get messages"},
    {"receive_exclusive", ATTRIBUTE_FLAG, .kinds = LOCAL, .fallback = "false",
     .help = "Allow only one consumer at a time"},
    {"strict_order", ATTRIBUTE_FLAG, .kinds = LOCAL, .fallback = "false",
     .help = "Keep order through failures, with one consumer"},
    {"forward_routing_path", ATTRIBUTE_ADDRESS, .list = true, .kinds = QUEUE | ALIAS | FOREIGN,
     .help = "Addresses that a message sent here passes along; the last one keeps it"},

    {"hosted_on", ATTRIBUTE_NAME, .kinds = QUEUE,
     .help = "The old bus whose queue of this name gets its messages"},
    {"moved_from", ATTRIBUTE_NAME, .kinds = QUEUE,
     .help = "The old bus whose queue of this name is emptied into it"},
    {"shared_with", ATTRIBUTE_NAME, .kinds = SPACE,
     .help = "The old bus whose topic space of this name has the same publications"},

    {"mediations", ATTRIBUTE_RULES, .kinds = LOCAL | FOREIGN,
     .help =
         "Rules that change, copy and route the messages sent here; as JSON on the command line"},

    {"connectors", ATTRIBUTE_PRINCIPAL, .list = true, .kinds = BUS, .help = "Who may connect"},
    {"senders", ATTRIBUTE_PRINCIPAL, .list = true, .kinds = BUS | SENDABLE | TOPIC,
     .help = "Who may send"},
    {"receivers", ATTRIBUTE_PRINCIPAL, .list = true, .kinds = BUS | LOCAL | TOPIC,
     .help = "Who may receive"},
    {"browsers", ATTRIBUTE_PRINCIPAL, .list = true, .kinds = BUS | QUEUE | ALIAS,
     .help = "Who may browse"},
    {"creators", ATTRIBUTE_PRINCIPAL, .list = true, .kinds = BUS,
     .help = "Who may create temporary destinations"},
    {"administrators", ATTRIBUTE_PRINCIPAL, .list = true, .kinds = BUS,
     .help = "Who may administer the bus over HTTP"},
    {"inherit", ATTRIBUTE_FLAG, .kinds = TOPIC, .fallback = "true",
     .help = "Whether the roles of the levels above hold here too"},
    {0},
};

const Attribute MEDIATION_KEYS[] = {
    {"when", ATTRIBUTE_SELECTOR,
     .help = "A selector for the messages that the rule takes; all when unset"},
    {"remove", ATTRIBUTE_TEXT, .list = true, .help = "Application properties to remove"},
    {"set", ATTRIBUTE_PROPERTIES, .help = "Application properties to set, by name"},
    {"to_text", ATTRIBUTE_CHARSET, .help = "Turn a body of bytes in this character set into text"},
    {"to_bytes", ATTRIBUTE_CHARSET, .help = "Turn a body of text into bytes in this character set"},
    {"priority", ATTRIBUTE_NUMBER, .maximum = 9, .help = "The message's new priority"},
    {"copy_to", ATTRIBUTE_ADDRESS, .help = "Send a copy of the message, as it now is, there too"},
    {"route_to", ATTRIBUTE_ADDRESS,
     .help = "Send the message there instead, and skip the later rules"},
    {0},
};

const Attribute *attribute_find(const char *name)
{
    for (const Attribute *attribute = ATTRIBUTES; attribute->name; attribute++)
        if (strcmp(attribute->name, name) == 0)
            return attribute;
    return NULL;
}

static bool refuse_attribute(const Definition *definition, const char *name, GError **error)
{
    Suggestion suggestion = {.wanted = name};
    for (const Attribute *attribute = ATTRIBUTES; attribute->name; attribute++)
        if (attribute_applies(attribute, definition->kind))
            suggestion_offer(&suggestion, attribute->name);
    g_autofree char *hint = suggestion_hint(&suggestion);
    g_autofree char *quoted = text_quote(name);
    g_autofree char *subject = definition_describe(definition);
    return bus_fail(error, BUS_ERROR_INVALID, "%s has no attribute %s%s%s", subject, quoted,
                    hint ? "; " : "", hint ? hint : "");
}

bool definition_set(Definition *definition, const char *name, const json_t *value, GError **error)
{
    const Attribute *attribute = attribute_find(name);
    if (attribute == NULL || !attribute_applies(attribute, definition->kind))
        return refuse_attribute(definition, name, error);
    if (value == NULL || json_is_null(value)) {
        json_object_del(definition->attributes, name);
        return true;
    }
    /* Typed values take the way through text too, so that one parser checks both. */
    g_autofree char *text = attribute_format(attribute, value);
    if (text == NULL)
        return bus_fail(error, BUS_ERROR_INVALID, "%s: the value has the wrong JSON type", name);
    json_t *checked = attribute_parse(attribute, text, error);
    if (checked == NULL)
        return false;
    json_object_set_new(definition->attributes, name, checked);
    return true;
}

#include "busmodel/topology/address.h"

#define ESCAPABLE "\\?/&:"
#define PATH_SEPARATOR "<#>"

static const char *const PREFIX_TEXT[] = {
    [PREFIX_NONE] = "",
    [PREFIX_QUEUE] = "queue://",
    [PREFIX_TOPIC] = "topic://",
    [PREFIX_DSUB] = "dsub://",
    [PREFIX_TEMPORARY_QUEUE] = "",
    [PREFIX_TEMPORARY_TOPIC] = "",
    [PREFIX_PRIVATE] = "private:",
    [PREFIX_SHARE] = "share:",
};

static const char *const OPTION_NAMES[ADDRESS_OPTIONS] = {"CCSID", "engine", "targetClient"};

static AddressPrefix written_prefix(const char *text, bool is_source)
{
    AddressPrefix last = is_source ? PREFIX_SHARE : PREFIX_DSUB;

    for (AddressPrefix prefix = PREFIX_QUEUE; prefix <= last; prefix++) {
        const char *spelling = PREFIX_TEXT[prefix];
        if (*spelling && *text == *spelling && g_str_has_prefix(text, spelling))
            return prefix;
    }
    return PREFIX_NONE;
}

static AddressPrefix temporary_prefix(const char *name)
{
    if (g_str_has_prefix(name, TEMPORARY_QUEUE_PREFIX))
        return PREFIX_TEMPORARY_QUEUE;
    return g_str_has_prefix(name, TEMPORARY_TOPIC_PREFIX) ? PREFIX_TEMPORARY_TOPIC : PREFIX_NONE;
}

/* The first unescaped `wanted`, or the end of the text. */
static const char *find_unescaped(const char *at, char wanted)
{
    while (*at && *at != wanted)
        at += at[0] == '\\' && at[1] ? 2 : 1;
    return at;
}

static bool check_escapes(const char *text, GError **error)
{
    for (const char *at = strchr(text, '\\'); at; at = strchr(at + 2, '\\')) {
        if (at[1] == '\0' || strchr(ESCAPABLE, at[1]) == NULL)
            return bus_fail(error, BUS_ERROR_INVALID,
                            "a backslash must be followed by one of \\ ? / & :");
    }
    return true;
}

static char *unescape(const char *start, const char *end)
{
    char *text = g_malloc(end - start + 1), *out = text;

    for (const char *at = start; at < end; at++)
        *out++ = *at == '\\' ? *++at : *at;
    *out = '\0';
    return text;
}

static void append_escaped(GString *out, const char *text, const char *special)
{
    for (; *text; text++) {
        if (*text == '\\' || strchr(special, *text))
            g_string_append_c(out, '\\');
        g_string_append_c(out, *text);
    }
}

static bool read_number(const char *key, const char *value, int64_t most, int64_t *number,
                        GError **error)
{
    return g_ascii_string_to_signed(value, 10, 0, most, number, NULL) ||
           bus_fail(error, BUS_ERROR_INVALID,
                    "%s must be a number from 0 to %" G_GINT64_FORMAT ", not '%s'", key, most,
                    value);
}

static bool read_delivery_mode(const char *value, DeliveryMode *mode, GError **error)
{
    if (g_ascii_strcasecmp(value, "Application") == 0)
        *mode = DELIVERY_MODE_APPLICATION;
    else if (g_ascii_strcasecmp(value, "Persistent") == 0)
        *mode = DELIVERY_MODE_PERSISTENT;
    else if (g_ascii_strcasecmp(value, "NonPersistent") == 0)
        *mode = DELIVERY_MODE_NONPERSISTENT;
    else
        return bus_fail(error, BUS_ERROR_INVALID,
                        "deliveryMode must be Application, Persistent or NonPersistent, not '%s'",
                        value);
    return true;
}

/* Each entry is `destination` or `destination:bus`. */
static bool read_forward_path(const char *value, Address *address, GError **error)
{
    g_strfreev(address->forward_path);
    address->forward_path = g_strsplit(value, PATH_SEPARATOR, 0);

    for (char **entry = address->forward_path; *entry; entry++) {
        char *name = *entry, *bus = strrchr(name, ':');
        if (bus)
            *bus++ = '\0';
        if (*name == '\0')
            return bus_fail(error, BUS_ERROR_INVALID, "an entry of forwardRP has no destination");
        *entry = address_format(PREFIX_NONE, name, bus && *bus ? bus : NULL, NULL);
        g_free(name);
    }
    return true;
}

/* Rewrites IBM MQ's `+` and `#` levels as the bus's wildcards. */
static void convert_mq_wildcards(Address *address)
{
    g_auto(GStrv) levels = g_strsplit(address->name, "/", 0);
    GString *pattern = g_string_new(NULL);
    bool any_levels = false;

    for (char **level = levels; *level; level++) {
        if (g_str_equal(*level, "#")) {
            any_levels = true;
            continue;
        }
        g_string_append(pattern, any_levels ? "//" : level == levels ? "" : "/");
        g_string_append(pattern, g_str_equal(*level, "+") ? "*" : *level);
        any_levels = false;
    }
    if (any_levels)
        g_string_append(pattern, "//.");
    g_free(address->name);
    address->name = g_string_free(pattern, FALSE);
}

/* The member that a property with free text sets; NULL for the other properties. */
static char **text_member(Address *address, const char *key)
{
    bool topic = address->prefix == PREFIX_TOPIC || address->prefix == PREFIX_DSUB;

    if (g_str_equal(key, "busName"))
        return &address->bus;
    if (g_str_equal(key, "topicSpace"))
        return &address->topic_space;
    if ((g_str_equal(key, "queueName") && !topic) ||
        (g_str_equal(key, "topicName") && address->prefix != PREFIX_QUEUE))
        return &address->name;
    for (AddressOption option = 0; option < ADDRESS_OPTIONS; option++)
        if (g_str_equal(key, OPTION_NAMES[option]))
            return &address->options[option];
    return NULL;
}

/* As on the bus, an unknown property is ignored. */
static bool set_property(Address *address, const char *key, const char *value, GError **error)
{
    char **text = text_member(address, key);

    if (text) {
        g_free(*text);
        *text = g_strdup(value);
    } else if (g_str_equal(key, "priority")) {
        int64_t priority;
        if (!read_number(key, value, 9, &priority, error))
            return false;
        address->priority = (int)priority;
    } else if (g_str_equal(key, "timeToLive") || g_str_equal(key, "expiry")) {
        /* Half the range, so that adding the present time cannot overflow. */
        return read_number(key, value, INT64_MAX / 2, &address->time_to_live, error);
    } else if (g_str_equal(key, "deliveryMode")) {
        return read_delivery_mode(value, &address->delivery_mode, error);
    } else if (g_str_equal(key, "persistence")) {
        address->delivery_mode = g_str_equal(value, "1")   ? DELIVERY_MODE_NONPERSISTENT
                                 : g_str_equal(value, "2") ? DELIVERY_MODE_PERSISTENT
                                                           : DELIVERY_MODE_APPLICATION;
    } else if (g_str_equal(key, "forwardRP")) {
        return read_forward_path(value, address, error);
    }
    return true;
}

/* `at` is on the `?`, or at the end of an address without one. */
static bool parse_properties(const char *at, Address *address, GError **error)
{
    bool mq_wildcards = false;

    while (*at) {
        const char *start = at + 1;
        at = find_unescaped(start, '&');
        g_autofree char *key = unescape(start, at);
        char *value = strchr(key, '=');
        if (value == NULL || value[1] == '\0')
            continue;
        *value++ = '\0';
        if (g_str_equal(key, "brokerVersion"))
            mq_wildcards = g_str_equal(value, "1");
        else if (!set_property(address, key, value, error))
            return false;
    }
    if (mq_wildcards && address->prefix != PREFIX_QUEUE)
        convert_mq_wildcards(address);
    return true;
}

static bool parse_uri(const char *rest, Address *address, GError **error)
{
    bool queue = address->prefix == PREFIX_QUEUE;

    if (!check_escapes(rest, error))
        return false;
    if (queue && *rest == '/')
        rest++; /* IBM MQ's empty queue manager. */

    const char *query = find_unescaped(rest, '?');
    address->name = unescape(rest, query);
    if (!parse_properties(query, address, error))
        return false;

    AddressPrefix temporary = temporary_prefix(address->name);
    if (temporary != PREFIX_NONE && address->prefix != PREFIX_DSUB)
        address->prefix = temporary;
    return true;
}

static bool parse_mqlight(const char *rest, Address *address, GError **error)
{
    if (address->prefix == PREFIX_SHARE) {
        const char *colon = strchr(rest, ':');
        if (colon == NULL || colon == rest)
            return bus_fail(error, BUS_ERROR_INVALID, "a share is written share:NAME:PATTERN");
        address->share = g_strndup(rest, colon - rest);
        rest = colon + 1;
    }
    address->name = g_strdup(rest);
    return true;
}

/* Qpid JMS puts topic:// before every topic's name, even one that has another prefix already. */
static const char *skip_prefix(const char *text, bool is_source, AddressPrefix *prefix)
{
    *prefix = written_prefix(text, is_source);
    text += strlen(PREFIX_TEXT[*prefix]);

    AddressPrefix inner = *prefix == PREFIX_TOPIC ? written_prefix(text, false) : PREFIX_NONE;
    if (inner != PREFIX_NONE)
        *prefix = inner;
    return text + strlen(PREFIX_TEXT[inner]);
}

bool address_parse(const char *text, bool is_source, Address *address, GError **error)
{
    *address =
        (Address){.priority = -1, .time_to_live = -1, .delivery_mode = DELIVERY_MODE_APPLICATION};
    if (!g_utf8_validate(text, -1, NULL))
        return bus_fail(error, BUS_ERROR_INVALID, "the address is not UTF-8");

    const char *rest = skip_prefix(text, is_source, &address->prefix);
    if (address_is_mqlight(address) ? parse_mqlight(rest, address, error)
                                    : parse_uri(rest, address, error))
        return true;
    g_prefix_error(error, "address '%s': ", text);
    return false;
}

void address_clear(Address *address)
{
    g_clear_pointer(&address->name, g_free);
    g_clear_pointer(&address->share, g_free);
    for (AddressOption option = 0; option < ADDRESS_OPTIONS; option++)
        g_clear_pointer(&address->options[option], g_free);
    g_clear_pointer(&address->bus, g_free);
    g_clear_pointer(&address->topic_space, g_free);
    g_clear_pointer(&address->forward_path, g_strfreev);
}

static void append_property(GString *out, const char *key, const char *value)
{
    if (value == NULL)
        return;
    g_string_append_printf(out, "%c%s=", *find_unescaped(out->str, '?') ? '&' : '?', key);
    append_escaped(out, value, "&");
}

char *address_format(AddressPrefix prefix, const char *name, const char *bus,
                     const char *topic_space)
{
    GString *out = g_string_new(PREFIX_TEXT[prefix]);

    if (prefix == PREFIX_PRIVATE || prefix == PREFIX_SHARE)
        return g_string_free(g_string_append(out, name), FALSE);

    if (prefix == PREFIX_QUEUE && temporary_prefix(name) == PREFIX_NONE)
        append_escaped(out, name, "?/");
    else if (written_prefix(name, prefix == PREFIX_NONE) != PREFIX_NONE)
        append_escaped(out, name, "?:");
    else
        append_escaped(out, name, "?");
    append_property(out, "busName", bus);
    append_property(out, "topicSpace", topic_space);
    return g_string_free(out, FALSE);
}

char *address_with_bus(const char *text, const char *bus)
{
    g_auto(Address) address;

    if (!address_parse(text, false, &address, NULL) || address.bus)
        return NULL;

    GString *out = g_string_new(text);
    append_property(out, "busName", bus);
    return g_string_free(out, FALSE);
}

char *address_format_options(const Address *address)
{
    g_autoptr(GString) out = NULL;
    for (AddressOption option = 0; option < ADDRESS_OPTIONS; option++)
        if (address->options[option] != NULL)
            append_property(out ? out : (out = g_string_new(NULL)), OPTION_NAMES[option],
                            address->options[option]);
    return out ? g_strdup(out->str + 1) : NULL;
}

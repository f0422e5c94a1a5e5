/* Which names are allowed. */
#include "busmodel/topology/attributes.h"

static const char *const ADDRESS_PREFIXES[] = {"queue://", "topic://", "dsub://",
                                               "#P2P/",    "private:", "share:"};

static bool refuse(const char *name, const char *why, GError **error)
{
    g_autofree char *quoted = text_quote(name);
    return bus_fail(error, BUS_ERROR_INVALID, "the name %s %s", quoted, why);
}

static bool check_destination_name(const char *name, GError **error)
{
    for (size_t i = 0; i < G_N_ELEMENTS(ADDRESS_PREFIXES); i++)
        if (g_str_has_prefix(name, ADDRESS_PREFIXES[i]))
            return refuse(name, "starts with a prefix that addresses use", error);
    return true;
}

static bool check_subtree(const char *name, GError **error)
{
    if (strchr(name, '*') || strstr(name, "//") || *name == '/' || g_str_has_suffix(name, "/") ||
        g_str_has_suffix(name, "/>") || g_str_has_suffix(name, "/#"))
        return refuse(name, "must be a topic without wildcards; it covers every level below it",
                      error);
    return true;
}

bool name_check(DefinitionKind kind, const char *name, GError **error)
{
    if (*name == '\0')
        return bus_fail(error, BUS_ERROR_INVALID, "a name may not be empty");
    if (strlen(name) > NAME_LENGTH_MAX)
        return bus_fail(error, BUS_ERROR_INVALID, "a name may have at most %d bytes, not %zu",
                        NAME_LENGTH_MAX, strlen(name));
    if (!g_utf8_validate(name, -1, NULL))
        return refuse(name, "is not UTF-8", error);
    for (const char *at = name; *at; at = g_utf8_next_char(at)) {
        gunichar character = g_utf8_get_char(at);
        if (g_unichar_iscntrl(character))
            return refuse(name, "holds a control character", error);
        if (g_unichar_isspace(character) && (at == name || *g_utf8_next_char(at) == '\0'))
            return refuse(name, "starts or ends with a space", error);
    }
    switch (kind) {
    case DEFINITION_QUEUE:
    case DEFINITION_TOPIC_SPACE:
    case DEFINITION_ALIAS:
    case DEFINITION_FOREIGN_DESTINATION:
        return check_destination_name(name, error);
    case DEFINITION_TOPIC:
        return check_subtree(name, error);
    default:
        return true;
    }
}

#include "busmodel/security/access.h"
#include "busmodel/bus/state.h"
#include "busmodel/security/identity.h"

#define LINKS_GROUP "links"

static const struct {
    const char *attribute, *action;
} ROLES[] = {
    [ROLE_CONNECT] = {"connectors", "connect to"},
    [ROLE_SEND] = {"senders", "send to"},
    [ROLE_RECEIVE] = {"receivers", "receive from"},
    [ROLE_BROWSE] = {"browsers", "browse"},
    [ROLE_CREATE_TEMPORARY] = {"creators", "have temporary destinations on"},
    [ROLE_ADMINISTER] = {"administrators", "administer"},
};

bool access_enforced(const Broker *broker)
{
    return broker->login_is_on;
}

/* A deleted user's connections end even if login is off now: they may have come from the network.
 */
bool access_check_login(const Broker *broker, const Identity *who, bool anonymous, GError **error)
{
    if (who->user != NULL)
        return identity_is_current(broker, who) ||
               bus_fail(error, BUS_ERROR_UNAUTHORIZED,
                        "user '%s' was deleted, or its login has ended", who->user);
    return anonymous || !access_enforced(broker) ||
           bus_fail(error, BUS_ERROR_UNAUTHORIZED, "anonymous access is off: log in");
}

static bool is_exempt(const Bus *bus, const Identity *who)
{
    return who == NULL || !access_enforced(bus->broker);
}

static const json_t *members_of(const Definition *definition, Role role)
{
    return json_object_get(definition->attributes, ROLES[role].attribute);
}

/* Only connecting needs a login that stands: a link that we open has roles, but no login here. */
static bool is_listed(const Broker *broker, const Definition *definition, Role role,
                      const Identity *who)
{
    if (role == ROLE_CONNECT && who->user && !identity_is_current(broker, who))
        return false;
    return identity_is_among(broker, who, members_of(definition, role));
}

/* Whether a role is held, and the definition whose list settled that. */
typedef struct {
    bool granted;
    const Definition *by;
} Decision;

static Decision judge_path(const Bus *bus, const Identity *who, Role role, Definition *const *path,
                           size_t length)
{
    const Definition *by = bus->definition;

    for (size_t i = length; i > 0; i--)
        if (members_of(path[i - 1], role))
            by = path[i - 1];
    return (Decision){is_listed(bus->broker, by, role, who), by};
}

/* Goes down the first `size` bytes of `topic`. Each subtree adds its own list to `above`, or with
 * inherit: false starts afresh. */
static Decision judge_topic(const Broker *broker, const Identity *who, Role role,
                            const Definition *space, const char *topic, size_t size, Decision above)
{
    g_autofree char *prefix = g_strndup(topic, size);

    for (size_t end = 1; end <= size; end++) {
        if (end < size && topic[end] != '/')
            continue;
        prefix[end] = '\0';
        const Definition *subtree =
            topology_find(broker->topology, DEFINITION_TOPIC, space->bus, space->name, prefix);
        if (end < size)
            prefix[end] = '/';
        if (subtree &&
            (!above.granted || json_is_false(json_object_get(subtree->attributes, "inherit"))))
            above = (Decision){is_listed(broker, subtree, role, who), subtree};
    }
    return above;
}

static const Definition *space_of(Definition *const *path, size_t length)
{
    return length && path[length - 1]->kind == DEFINITION_TOPIC_SPACE ? path[length - 1] : NULL;
}

static char *describe(const Identity *who)
{
    return who->user ? g_strdup_printf("user '%s'", who->user) : g_strdup("an anonymous client");
}

static bool deny(const Identity *who, Role role, const char *name, const Definition *by,
                 GError **error)
{
    if (error == NULL)
        return false;
    g_autofree char *subject = describe(who);
    return bus_fail(error, BUS_ERROR_UNAUTHORIZED, "%s may not %s '%s': not in the %s of %s '%s'",
                    subject, ROLES[role].action, name, ROLES[role].attribute,
                    definition_kind_name(by->kind), by->name);
}

bool access_check(const Bus *bus, const Identity *who, Role role, Definition *const *path,
                  size_t length, const char *topic, GError **error)
{
    if (is_exempt(bus, who))
        return true;

    const Definition *space = space_of(path, length);
    Decision decision = judge_path(bus, who, role, path, length);
    if (space && topic)
        decision = judge_topic(bus->broker, who, role, space, topic, strlen(topic), decision);
    const char *name = length ? path[0]->name : bus->name;
    return decision.granted || deny(who, role, topic ? topic : name, decision.by, error);
}

bool access_check_temporary(const Bus *bus, const Identity *who, Role role, GError **error)
{
    return role == ROLE_SEND || access_check(bus, who, ROLE_CREATE_TEMPORARY, NULL, 0, NULL, error);
}

/* The bytes of the whole levels before the first that could be a wildcard in either syntax. */
static size_t literal_size(const char *pattern)
{
    size_t size = 0;

    for (const char *level = pattern;;) {
        size_t length = strcspn(level, "/");
        if (length == 0 || strcspn(level, "*>+#") < length)
            return size;
        size = level + length - pattern;
        if (level[length] == '\0')
            return size;
        level += length + 1;
    }
}

static bool any_subtree_lists(const Broker *broker, const Identity *who, const Definition *space,
                              const char *prefix, size_t size)
{
    EACH_VALUE (Definition, subtree, broker->topology->definitions)
        if (subtree->kind == DEFINITION_TOPIC && strcmp(subtree->bus, space->bus) == 0 &&
            strcmp(subtree->scope, space->name) == 0 &&
            (size == 0 ||
             (strncmp(subtree->name, prefix, size) == 0 && subtree->name[size] == '/')) &&
            is_listed(broker, subtree, ROLE_RECEIVE, who))
            return true;
    return false;
}

/* Lets through any pattern that might reach an allowed topic; each publication is checked too. */
bool access_check_subscribe(const Bus *bus, const Identity *who, Definition *const *path,
                            size_t length, const char *pattern, GError **error)
{
    const Definition *space = space_of(path, length);
    if (is_exempt(bus, who) || space == NULL || pattern == NULL)
        return access_check(bus, who, ROLE_RECEIVE, path, length, NULL, error);

    size_t size = literal_size(pattern);
    bool is_open = size == 0 || pattern[size]; /* A proxy names no topic at all. */
    Decision decision = judge_topic(bus->broker, who, ROLE_RECEIVE, space, pattern, size,
                                    judge_path(bus, who, ROLE_RECEIVE, path, length));
    return decision.granted ||
           (is_open && any_subtree_lists(bus->broker, who, space, pattern, size)) ||
           deny(who, ROLE_RECEIVE, pattern, decision.by, error);
}

bool access_may_receive(const Bus *bus, const Identity *who, Definition *const *path, size_t length)
{
    return judge_path(bus, who, ROLE_RECEIVE, path, length).granted;
}

bool access_may_receive_topic(const Destination *space, const Identity *who, const char *topic,
                              bool on_space)
{
    return judge_topic(space->bus->broker, who, ROLE_RECEIVE, space->definition, topic,
                       strlen(topic), (Decision){.granted = on_space})
        .granted;
}

/* A link vouches for the user-id and the route of what it carries. A matching name is not enough,
 * or any user could claim to be the bus of that name. */
bool access_check_peer(const Bus *bus, const Identity *who, const char *peer, GError **error)
{
    if (who != NULL && !access_check_login(bus->broker, who, true, error))
        return false;
    if (is_exempt(bus, who))
        return true;

    const ForeignBus *foreign = bus_foreign(bus, peer);
    const char *expected =
        foreign ? definition_text(foreign_link_definition(foreign), "peer_user") : NULL;
    const char *why = NULL;
    if (g_strcmp0(who->user, expected ? expected : peer) != 0)
        why = expected ? "only its peer_user may" : "only the user of that name may";
    else if (foreign == NULL && !identity_in_group(bus->broker, who, LINKS_GROUP))
        why = "that takes a foreign_buses entry, or the user in group '" LINKS_GROUP "'";
    else
        return access_check(bus, who, ROLE_CONNECT, NULL, 0, NULL, error);
    g_autofree char *subject = describe(who);
    return bus_fail(error, BUS_ERROR_UNAUTHORIZED, "%s may not act as the link from bus '%s': %s",
                    subject, peer, why);
}

#include "busmodel/security/identity.h"
#include "busmodel/bus/state.h"
#include "busmodel/security/users.h"

#define GROUP_PREFIX "group:"

Identity identity_copy(const Identity *who)
{
    if (who == NULL)
        return (Identity){0};
    return (Identity){g_strdup(who->user), who->source, json_incref(who->groups), who->expires};
}

void identity_clear(Identity *who)
{
    g_free(who->user);
    json_decref(who->groups);
    *who = (Identity){0};
}

bool identity_is_current(const Broker *broker, const Identity *who)
{
    if (who->source == IDENTITY_LOCAL)
        return user_exists(broker, who->user);
    return broker_record(broker, RECORD_LOGIN, who->source == IDENTITY_LDAP ? "ldap" : "tokens") &&
           !user_exists(broker, who->user) && (who->expires == 0 || broker->now < who->expires);
}

bool identity_in_group(const Broker *broker, const Identity *who, const char *group)
{
    const json_t *groups = who->groups ? who->groups : user_groups(broker, who->user);

    for (size_t i = 0; i < json_array_size(groups); i++)
        if (g_strcmp0(json_string_value(json_array_get(groups, i)), group) == 0)
            return true;
    return false;
}

bool identity_is_among(const Broker *broker, const Identity *who, const json_t *members)
{
    for (size_t i = 0; i < json_array_size(members); i++) {
        const char *member = json_string_value(json_array_get(members, i));
        if (strcmp(member, "everyone") == 0)
            return true;
        if (who->user && (g_str_has_prefix(member, GROUP_PREFIX)
                              ? identity_in_group(broker, who, member + strlen(GROUP_PREFIX))
                              : strcmp(member, who->user) == 0))
            return true;
    }
    return false;
}

#include "busmodel/security/login_settings.h"
#include "busmodel/bus/state.h"
#include "busmodel/security/identity.h"
#include "busmodel/security/users.h"

static const char *name_of(const json_t *user)
{
    return json_string_value(json_object_get(user, "name"));
}

void login_settings_apply(Broker *broker, json_t *login)
{
    static const char *const PARTS[] = {"users", "ldap", "tokens", "limits"};
    size_t index;
    json_t *user;

    json_array_foreach (broker_record(broker, RECORD_LOGIN, "users"), index, user)
        broker_set_unstored_record(broker, RECORD_USER, name_of(user), NULL);
    json_array_foreach (json_object_get(login, "users"), index, user) {
        json_t *groups = json_object_get(user, "groups");
        if (user_exists(broker, name_of(user)))
            batch_put_record(broker_batch(broker), RECORD_USER, name_of(user), NULL);
        broker_set_unstored_record(broker, RECORD_USER, name_of(user),
                                   json_pack("{sb so sO*}", "declared", true, "groups",
                                             groups ? json_incref(groups) : json_array(),
                                             "password_file",
                                             json_object_get(user, "password_file")));
    }
    for (size_t i = 0; i < G_N_ELEMENTS(PARTS); i++)
        broker_set_unstored_record(broker, RECORD_LOGIN, PARTS[i],
                                   json_incref(json_object_get(login, PARTS[i])));
    broker->generation++;
}

bool login_settings_would_enforce(const Broker *broker, const json_t *login)
{
    GHashTable *users = broker_records(broker, RECORD_USER);
    size_t declared = json_array_size(broker_record(broker, RECORD_LOGIN, "users"));

    return (users && g_hash_table_size(users) > declared) ||
           json_array_size(json_object_get(login, "users")) > 0 || json_object_get(login, "ldap") ||
           json_object_get(login, "tokens");
}

int64_t user_limit(const Broker *broker, const Identity *who, const char *what)
{
    size_t index;
    json_t *entry;

    if (who->user == NULL)
        return 0;
    json_array_foreach (broker_record(broker, RECORD_LOGIN, "limits"), index, entry)
        if (json_object_get(entry, what) &&
            identity_is_among(broker, who, json_object_get(entry, "users")))
            return json_integer_value(json_object_get(entry, what));
    return 0;
}

bool user_limit_refuse(const Identity *who, const char *what, int64_t limit, GError **error)
{
    return bus_fail(error, BUS_ERROR_LIMIT,
                    "user '%s' may have no more %s than %" G_GINT64_FORMAT " (login.limits)",
                    who->user, what, limit);
}

#include "busmodel/security/users.h"
#include "busmodel/bus/bus.h"
#include "busmodel/bus/state.h"
#include <sodium.h>

enum { ARGON_PASSES = 2, ARGON_MEMORY = 19 << 20 };

char *password_hash(const char *password, GError **error)
{
    char hash[crypto_pwhash_STRBYTES];
    size_t length = strlen(password);

    if (length == 0 || length > PASSWORD_MAX) {
        bus_fail(error, BUS_ERROR_INVALID, "a password must have 1 to %d bytes", PASSWORD_MAX);
        return NULL;
    }
    if (sodium_init() < 0 || crypto_pwhash_str_alg(hash, password, length, ARGON_PASSES,
                                                   ARGON_MEMORY, crypto_pwhash_ALG_ARGON2ID13)) {
        bus_fail(error, BUS_ERROR_SYSTEM, "not enough memory to hash the password");
        return NULL;
    }
    return g_strdup(hash);
}

bool password_matches(const char *hash, const char *password)
{
    if (hash == NULL) {
        g_free(password_hash(password, NULL));
        return false;
    }
    return sodium_init() >= 0 && crypto_pwhash_str_verify(hash, password, strlen(password)) == 0;
}

bool user_name_is_printable(const char *name)
{
    if (*name == '\0' || strlen(name) > USER_NAME_MAX || !g_utf8_validate(name, -1, NULL))
        return false;
    while (*name && !g_unichar_iscntrl(g_utf8_get_char(name)))
        name = g_utf8_next_char(name);
    return *name == '\0';
}

static bool check_name(const char *what, const char *name, GError **error)
{
    if (name == NULL || *name == '\0' || strlen(name) > USER_NAME_MAX)
        return bus_fail(error, BUS_ERROR_INVALID, "a %s name must have 1 to %d bytes", what,
                        USER_NAME_MAX);
    if (!g_utf8_validate(name, -1, NULL))
        return bus_fail(error, BUS_ERROR_INVALID, "a %s name must be UTF-8", what);
    /* A colon would be misread in "group:NAME", and in HTTP's USER:PASSWORD. */
    return (user_name_is_printable(name) && !strchr(name, ':')) ||
           bus_fail(error, BUS_ERROR_INVALID, "a %s name cannot hold ':' or a control character",
                    what);
}

/* The stored parameters decide what each login costs, so only our own are taken. */
static bool is_our_hash(const char *hash)
{
    return strlen(hash) < crypto_pwhash_STRBYTES && g_str_is_ascii(hash) &&
           g_str_has_prefix(hash, crypto_pwhash_argon2id_STRPREFIX) &&
           crypto_pwhash_str_needs_rehash(hash, ARGON_PASSES, ARGON_MEMORY) == 0;
}

bool user_check_name(const char *name, GError **error)
{
    if (!check_name("user", name, error))
        return false;
    if (strcmp(name, "everyone") == 0)
        return bus_fail(error, BUS_ERROR_INVALID,
                        "'everyone' cannot be a user's name: in a role it means every client");
    return true;
}

static bool check_not_declared(const Broker *broker, const char *name, GError **error)
{
    return !json_object_get(broker_record(broker, RECORD_USER, name), "declared") ||
           bus_fail(error, BUS_ERROR_NOT_ALLOWED,
                    "user '%s' is declared in the file; change it there", name);
}

bool user_put(Broker *broker, const char *name, const char *hash, const json_t *groups,
              GError **error)
{
    if (!user_check_name(name, error) || !check_not_declared(broker, name, error))
        return false;
    if (hash && !is_our_hash(hash))
        return bus_fail(error, BUS_ERROR_INVALID, "the password hash was not made by busbridge");
    if (groups && !json_is_array(groups))
        return bus_fail(error, BUS_ERROR_INVALID, "groups must be a list of names");
    for (size_t i = 0; i < json_array_size(groups); i++)
        if (!check_name("group", json_string_value(json_array_get(groups, i)), error))
            return false;

    json_t *record = json_pack("{s:s*, s:o}", "hash", hash, "groups",
                               groups ? json_deep_copy(groups) : json_array());
    broker_put_record(broker, RECORD_USER, name, record);
    return true;
}

bool user_delete(Broker *broker, const char *name, GError **error)
{
    if (!user_exists(broker, name))
        return bus_fail(error, BUS_ERROR_NOT_FOUND, "no user '%s'", name);
    if (!check_not_declared(broker, name, error))
        return false;
    broker_put_record(broker, RECORD_USER, name, NULL);
    return true;
}

bool user_exists(const Broker *broker, const char *name)
{
    return broker_record(broker, RECORD_USER, name) != NULL;
}

const char *user_hash(const Broker *broker, const char *name)
{
    return json_string_value(json_object_get(broker_record(broker, RECORD_USER, name), "hash"));
}

const char *user_password_file(const Broker *broker, const char *name)
{
    return json_string_value(
        json_object_get(broker_record(broker, RECORD_USER, name), "password_file"));
}

json_t *user_groups(const Broker *broker, const char *name)
{
    return json_object_get(broker_record(broker, RECORD_USER, name), "groups");
}

json_t *users_list(const Broker *broker)
{
    GHashTable *users = broker_records(broker, RECORD_USER);
    g_autoptr(GList) names =
        users ? g_list_sort(g_hash_table_get_keys(users), (GCompareFunc)strcmp) : NULL;
    json_t *rows = json_array();

    for (GList *at = names; at; at = at->next)
        json_array_append_new(
            rows, json_pack("{s:s, s:O?, s:b}", "name", at->data, "groups",
                            user_groups(broker, at->data), "password",
                            user_hash(broker, at->data) || user_password_file(broker, at->data)));
    return rows;
}

/* bridge/operations/users.c: the operations on users. Passwords arrive already hashed. */
#include "busmodel/security/users.h"
#include "bridge/admin/lookup.h"
#include "bridge/admin/stats.h"
#include "bridge/operations/operations.h"

#define PARAMETER_USER PARAMETER_WORD("name", "NAME", "The user")
#define PARAMETER_GROUP                                                                            \
    {                                                                                              \
        .name = "group", .type = PARAMETER_LIST, .placeholder = "GROUP",                           \
        .help = "A group that the user is in; may be repeated"                                     \
    }
#define PASSWORD_DETAILS                                                                           \
    "The password is asked for on a terminal, and is otherwise the first line of\n"                \
    "standard input."

static bool list_users(AdminCall *call, GError **error)
{
    return call_may_administer_all(call, error) && call_answer(call, users_list(call->broker));
}

const Operation user_list_operation = {
    .name = "user list",
    .summary = "List users and their groups",
    .traits = OPERATION_CONTENT,
    .columns =
        (const Column[]){{"name", "NAME"}, {"password", "PASSWORD"}, {"groups", "GROUPS"}, {0}},
    .run = list_users,
};

static bool has_members(const Bus *bus, const char *role)
{
    return json_array_size(json_object_get(bus->definition->attributes, role)) > 0;
}

static void warn_of_bus(const AdminCall *call, const Bus *bus, GString *warning)
{
    uint64_t open = 0;
    for (GList *node = call->runtime->network.connections.head; node; node = node->next) {
        const Connection *connection = OWNER_OF(node, Connection, network_node);
        open += connection->bus == bus && !connection->may_be_anonymous &&
                !g_str_equal(connection->role, "link");
    }
    if (open)
        g_string_append_printf(
            warning, "\n  bus '%s' has %" PRIu64 " open client connection%s with no login",
            bus->name, open, plural(open));
    EACH_VALUE (ForeignBus, foreign, bus->foreign_buses)
        if (foreign->profile->link_protocol && !foreign->in_process && !foreign->next_hop)
            g_string_append_printf(warning,
                                   "\n  the link from '%s' to bus '%s' stays down until it logs in",
                                   foreign->name, bus->name);
    if (!has_members(bus, "connectors"))
        g_string_append_printf(
            warning,
            "\n  bus '%s' has no connectors, so nobody can connect to it, not even this user",
            bus->name);
    if (!has_members(bus, "administrators"))
        g_string_append_printf(warning,
                               "\n  bus '%s' has no administrators, so only 'busbridge console' "
                               "can log in to change it",
                               bus->name);
}

static char *first_user_warning(const AdminCall *call)
{
    GString *warning =
        g_string_new("the first user turns on login and roles, which locks out whoever has none:"
                     "\n  clients, 'send' and 'receive' need a user and a password or certificate");
    g_autoptr(GPtrArray) buses = values_by_name(broker_buses(call->broker));
    for (guint i = 0; i < buses->len; i++)
        warn_of_bus(call, buses->pdata[i], warning);
    return g_string_free(warning, false);
}

static bool add_user(AdminCall *call, GError **error)
{
    const char *name = call_text(call, "name");
    bool dry_run = call_flag(call, "dry_run");
    if (!call_may_administer_all(call, error))
        return false;
    if (user_exists(call->broker, name))
        return bus_fail(error, BUS_ERROR_IN_USE, "user '%s' exists already", name);
    g_autofree char *warning = access_enforced(call->broker) ? NULL : first_user_warning(call);
    if (!dry_run && !user_put(call->broker, name, call_text(call, "hash"),
                              json_object_get(call->arguments, "group"), error))
        return false;
    call_answer_summary(call, "%s user '%s'", dry_run ? "Would add" : "Added", name);
    return !warning || call_note(call, warning);
}

const Operation user_add_operation = {
    .name = "user add",
    .summary = "Add a user",
    .details = PASSWORD_DETAILS,
    .traits = OPERATION_CHANGES,
    .parameters =
        (const Parameter[]){PARAMETER_USER,
                            PARAMETER_GROUP,
                            {.name = "dry_run",
                             .type = PARAMETER_FLAG,
                             .help = "Change nothing; only say whom a first user would lock out"},
                            {.name = "hash"},
                            {0}},
    .run = add_user,
};

static const char *existing_user(const AdminCall *call, GError **error)
{
    const char *name = call_text(call, "name");
    if (!call_may_administer_all(call, error))
        return NULL;
    if (user_exists(call->broker, name))
        return name;
    fail_unknown(error, "user", name, NULL, broker_records(call->broker, RECORD_USER));
    return NULL;
}

static bool set_password(AdminCall *call, GError **error)
{
    const char *name = existing_user(call, error), *hash = call_text(call, "hash");
    return name && user_put(call->broker, name, hash, user_groups(call->broker, name), error) &&
           call_answer_summary(call, "%s the password of user '%s'", hash ? "Changed" : "Removed",
                               name);
}

const Operation user_passwd_operation = {
    .name = "user passwd",
    .summary = "Change a user's password",
    .details = PASSWORD_DETAILS,
    .traits = OPERATION_CHANGES,
    .parameters = (const Parameter[]){PARAMETER_USER, {.name = "hash"}, {0}},
    .run = set_password,
};

static bool set_groups(AdminCall *call, GError **error)
{
    const char *name = existing_user(call, error);
    const json_t *groups = json_object_get(call->arguments, "group");
    if (!name)
        return false;
    if ((groups != NULL) == call_flag(call, "no_groups"))
        return bus_fail(error, BUS_ERROR_INVALID, "give either --group or --no-groups");
    g_autofree char *listed = groups ? attribute_format(attribute_find("senders"), groups) : NULL;
    return user_put(call->broker, name, user_hash(call->broker, name), groups, error) &&
           call_answer_summary(call, "Set the groups of user '%s': %s", name,
                               listed ? listed : "none");
}

const Operation user_update_operation = {
    .name = "user update",
    .summary = "Replace a user's groups",
    .traits = OPERATION_CHANGES,
    .parameters = (const Parameter[]){PARAMETER_USER,
                                      PARAMETER_GROUP,
                                      {.name = "no_groups",
                                       .type = PARAMETER_FLAG,
                                       .help = "Take the user out of every group"},
                                      {0}},
    .run = set_groups,
};

static bool delete_user(AdminCall *call, GError **error)
{
    const char *name = existing_user(call, error);
    if (!name)
        return false;
    bool last = g_hash_table_size(broker_records(call->broker, RECORD_USER)) == 1 &&
                !broker_record(call->broker, RECORD_LOGIN, "ldap") &&
                !broker_record(call->broker, RECORD_LOGIN, "tokens");
    if (!call_flag(call, "force"))
        return call_ask(call, 0, "Delete user '%s'%s?", name,
                        last ? ", the last one, which ends the checking of roles" : "");
    if (!user_delete(call->broker, name, error))
        return false;
    call_answer_summary(call, "Deleted user '%s'", name);
    return !last || call_note(call, "no user is left, so roles are not checked");
}

const Operation user_delete_operation = {
    .name = "user delete",
    .summary = "Delete a user",
    .traits = OPERATION_CHANGES | OPERATION_CONFIRMS,
    .parameters = (const Parameter[]){PARAMETER_USER, PARAMETER_FORCE, {0}},
    .run = delete_user,
};

/* bridge/operations/operations.h: the rows of admin_operations, each defined beside its code. */
#pragma once
#include "bridge/admin/call.h"
#include "busmodel/queue/queue.h"

/* Ended by NULL. */
extern const Operation *const admin_operations[];
const Operation *admin_operation(const char *name);

extern const Operation status_operation, console_operation, explain_operation, trace_operation,
    history_operation;
extern const Operation config_diff_operation, config_apply_operation, config_export_operation;
extern const Operation bus_list_operation, bus_show_operation, bus_create_operation,
    bus_update_operation, bus_delete_operation;
extern const Operation destination_list_operation, destination_show_operation,
    destination_consumers_operation, destination_create_operation, destination_update_operation,
    destination_purge_operation, destination_delete_operation;
extern const Operation subscription_list_operation, subscription_show_operation,
    subscription_create_operation, subscription_delete_operation;
extern const Operation message_list_operation, message_show_operation, message_find_operation,
    message_reasons_operation, message_send_operation, message_move_operation,
    message_delete_operation, message_replay_operation, message_export_operation,
    message_import_operation;
extern const Operation transaction_list_operation, transaction_show_operation,
    transaction_commit_operation, transaction_rollback_operation, transaction_forget_operation;
extern const Operation link_list_operation, link_show_operation, link_stop_operation,
    link_start_operation, link_resend_operation, link_forget_engine_operation,
    migration_status_operation;
extern const Operation connection_list_operation, connection_show_operation,
    connection_close_operation;
extern const Operation user_list_operation, user_add_operation, user_passwd_operation,
    user_update_operation, user_delete_operation;

enum { MESSAGE_PAGE = 50 }; /* The rows of `message list` when it is given no limit. */

/* "ready", "delayed", "in-flight" or "prepared". */
const char *entry_state_name(const Queue *queue, const Entry *entry);

/* Rows that `status` shares. */
json_t *bus_row(const AdminCall *call, const Bus *bus);
void link_rows_append(const AdminCall *call, const Bus *bus, json_t *rows);

/* A definition's attributes, without the names of users if the caller has no login. */
json_t *attributes_shown(const AdminCall *call, const Definition *definition);

/* The queue, topic space, alias or foreign destination that "name" and "foreign_bus" mean. */
Definition *lookup_definition(const AdminCall *call, const Bus *bus, GError **error);

#define DESTINATION_KINDS                                                                          \
    (KIND_BIT(DEFINITION_QUEUE) | KIND_BIT(DEFINITION_TOPIC_SPACE) | KIND_BIT(DEFINITION_ALIAS) |  \
     KIND_BIT(DEFINITION_FOREIGN_DESTINATION))

#define PARAMETER_FOREIGN_BUS                                                                      \
    {                                                                                              \
        .name = "foreign_bus", .placeholder = "BUS",                                               \
        .help = "The foreign bus of a foreign destination"                                         \
    }
#define PARAMETERS_DESTINATION                                                                     \
    PARAMETER_WORD("name", "NAME", "The destination"), PARAMETER_BUS, PARAMETER_FOREIGN_BUS

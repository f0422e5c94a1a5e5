/* bridge/operations/operations.c: the table of operations, in the order that help lists them. */
#include "bridge/operations/operations.h"

const Operation *const admin_operations[] = {
    &status_operation,
    &console_operation,
    &explain_operation,
    &trace_operation,
    &history_operation,
    &config_diff_operation,
    &config_apply_operation,
    &config_export_operation,
    &bus_list_operation,
    &bus_show_operation,
    &bus_create_operation,
    &bus_update_operation,
    &bus_delete_operation,
    &destination_list_operation,
    &destination_show_operation,
    &destination_consumers_operation,
    &destination_create_operation,
    &destination_update_operation,
    &destination_purge_operation,
    &destination_delete_operation,
    &subscription_list_operation,
    &subscription_show_operation,
    &subscription_create_operation,
    &subscription_delete_operation,
    &message_list_operation,
    &message_show_operation,
    &message_find_operation,
    &message_reasons_operation,
    &message_send_operation,
    &message_move_operation,
    &message_delete_operation,
    &message_replay_operation,
    &message_export_operation,
    &message_import_operation,
    &transaction_list_operation,
    &transaction_show_operation,
    &transaction_commit_operation,
    &transaction_rollback_operation,
    &transaction_forget_operation,
    &link_list_operation,
    &link_show_operation,
    &link_stop_operation,
    &link_start_operation,
    &link_resend_operation,
    &link_forget_engine_operation,
    &migration_status_operation,
    &connection_list_operation,
    &connection_show_operation,
    &connection_close_operation,
    &user_list_operation,
    &user_add_operation,
    &user_passwd_operation,
    &user_update_operation,
    &user_delete_operation,
    NULL,
};

const Operation *admin_operation(const char *name)
{
    for (const Operation *const *operation = admin_operations; *operation; operation++)
        if (g_str_equal((*operation)->name, name))
            return *operation;
    return NULL;
}

/* bridge/cli/command.h: the command line. Every operation is a command as it stands; a Command
 * adds what only a terminal needs, or is one that runs wholly in this process. */
#pragma once
#include "bridge/admin/admin.h"

enum { EXIT_DIFFERENT = 1, EXIT_ERROR = 2 };

typedef struct Invocation Invocation;

typedef struct {
    const Operation *operation; /* With no `run` if it is no server's business. */
    const Parameter *options;   /* Flags that the operation never sees; may be NULL. */
    bool (*run)(Invocation *invocation, GError **error); /* NULL: calls it, prints the answer. */
    bool without_json;
} Command;

struct Invocation {
    const Command *command;
    json_t *arguments, *options;
    char *config; /* The file's path. */
    bool json, help;
    int status; /* The exit status, if it succeeds. */

    struct Channel *channel;
};

/* Runs the command that `argv` names, and returns the exit status. */
int command_main(char **argv);

/* The commands that are more than their operation. */
extern const Command serve_command, send_command, receive_command;
extern const Command migration_status_command, status_command, trace_command, history_command;
extern const Command config_check_command, config_diff_command, config_apply_command,
    config_export_command, config_schema_command, config_import_command;
extern const Command message_list_command, message_show_command, message_export_command,
    message_import_command;
extern const Command user_add_command, user_passwd_command;
extern const Command store_backup_command, store_check_command, store_restore_command,
    store_copy_command, store_salvage_command;

/* These read an argument or an option. */
json_t *given(const Invocation *invocation, const char *name);

static inline const char *given_text(const Invocation *invocation, const char *name)
{
    return json_string_value(given(invocation, name));
}

static inline bool given_flag(const Invocation *invocation, const char *name)
{
    return json_is_true(given(invocation, name));
}

static inline uint64_t given_number(const Invocation *invocation, const char *name,
                                    uint64_t fallback)
{
    json_t *value = given(invocation, name);
    return value ? (uint64_t)json_integer_value(value) : fallback;
}

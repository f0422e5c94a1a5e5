/* bridge/cli/user_commands.c: reads and hashes passwords, so that no server sees or waits on one.
 */
#include "bridge/cli/channel.h"
#include "bridge/cli/output.h"
#include "bridge/operations/operations.h"
#include "busmodel/security/users.h"
#include <sodium.h>
#include <stdio.h>
#include <unistd.h>

/* Room to tell that a line is too long. */
typedef char Password[PASSWORD_MAX + sizeof "x\r\n"];

static bool read_line(const char *prompt, Password password)
{
    if (isatty(STDIN_FILENO)) {
        char *typed = getpass(prompt);
        if (!typed)
            return false;
        g_strlcpy(password, typed, sizeof(Password));
        sodium_memzero(typed, strlen(typed));
    } else if (!fgets(password, sizeof(Password), stdin)) {
        return false;
    }
    password[strcspn(password, "\r\n")] = '\0';
    return *password != '\0';
}

static char *ask_and_hash(GError **error)
{
    Password password, repeated;
    char *hash = NULL;

    if (!read_line("Password: ", password))
        bus_fail(error, BUS_ERROR_INVALID, "no password was given on standard input");
    else if (isatty(STDIN_FILENO) &&
             (!read_line("Again: ", repeated) || !g_str_equal(password, repeated)))
        bus_fail(error, BUS_ERROR_INVALID, "the two passwords differ");
    else
        hash = password_hash(password, error);
    sodium_memzero(password, sizeof password);
    sodium_memzero(repeated, sizeof repeated);
    return hash;
}

static bool run_with_password(Invocation *invocation, GError **error)
{
    if (!given_flag(invocation, "no_password") && !given_flag(invocation, "dry_run")) {
        g_autofree char *hash = ask_and_hash(error);
        if (!hash)
            return false;
        json_object_set_new(invocation->arguments, "hash", json_string(hash));
    }
    return invoke_and_print(invocation, error);
}

/* On a terminal, a warning comes while the user can still give up. */
static bool add_user(Invocation *invocation, GError **error)
{
    if (isatty(STDIN_FILENO) && !given_flag(invocation, "dry_run")) {
        json_object_set_new(invocation->arguments, "dry_run", json_true());
        json_auto_t *preview = invoke(invocation, NULL, NULL, error);
        if (!preview || !channel_close(invocation, error))
            return false;
        print_note(text_at(preview, "note"));
        json_object_del(invocation->arguments, "dry_run");
    }
    return run_with_password(invocation, error);
}

static const Parameter OPTIONS[] = {
    {.name = "no_password",
     .type = PARAMETER_FLAG,
     .help = "The user logs in only by a certificate with this common name"},
    {0}};

const Command user_add_command = {
    .operation = &user_add_operation, .options = OPTIONS, .run = add_user};
const Command user_passwd_command = {
    .operation = &user_passwd_operation, .options = OPTIONS, .run = run_with_password};

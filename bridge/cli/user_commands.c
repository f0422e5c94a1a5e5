/* bridge/cli/user_commands.c: reads and hashes passwords, so that no server sees or waits on one.
 */
#include "bridge/base/secret.h"
#include "bridge/cli/channel.h"
#include "bridge/cli/output.h"
#include "bridge/operations/operations.h"
#include "busmodel/base/text.h"
#include "busmodel/security/users.h"
#include <stdio.h>
#include <unistd.h>

static Secret *read_password(const char *prompt, GError **error)
{
    char line[PASSWORD_MAX + sizeof UTF8_BOM "x\r\n"] = ""; /* Room to tell that it is too long. */
    char *text = isatty(STDIN_FILENO) ? getpass(prompt) : fgets(line, sizeof line, stdin);
    Secret *password = secret_parse(text ? text : "", error);

    if (text)
        explicit_bzero(text, strlen(text));
    if (!password)
        g_prefix_error(error, "no password was given on standard input: ");
    return password;
}

static char *ask_and_hash(GError **error)
{
    g_autoptr(Secret) password = read_password("Password: ", error);
    if (!password)
        return NULL;
    g_autoptr(Secret) repeated =
        isatty(STDIN_FILENO) ? read_password("Again: ", NULL) : g_strdup(password);
    if (g_strcmp0(password, repeated) == 0)
        return password_hash(password, error);
    bus_fail(error, BUS_ERROR_INVALID, "the two passwords differ");
    return NULL;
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

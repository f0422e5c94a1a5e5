#include "bridge/cli/command.h"
#include "bridge/base/log.h"
#include "bridge/cli/channel.h"
#include "bridge/cli/output.h"
#include "bridge/cli/parse.h"
#include "bridge/operations/operations.h"
#include "bridge/server/server.h"
#include "busmodel/topology/attributes.h"

static bool serve(Invocation *invocation, GError **error)
{
    Settings *settings = settings_load(invocation->config, error);
    return settings && server_run(settings, error);
}

const Command serve_command = {
    .operation =
        &(const Operation){
            .name = "serve",
            .summary = "Run the bridge in the foreground",
            .details = "It logs to standard error, and prints 'busbridge ready' once it listens.\n"
                       "SIGTERM stops it cleanly, and SIGHUP applies the file."},
    .run = serve,
    .without_json = true,
};

static bool print_login_link(Invocation *invocation, GError **error)
{
    json_auto_t *result = invoke(invocation, NULL, NULL, error);
    if (result && invocation->json)
        print_json(result, false);
    else if (result)
        print_line(stdout, "%s", text_at(result, "url"));
    return result != NULL;
}

static const Command console_command = {.operation = &console_operation, .run = print_login_link};

static const Command *const SPECIAL[] = {
    &serve_command,          &console_command,
    &status_command,         &migration_status_command,
    &send_command,           &receive_command,
    &trace_command,          &history_command,
    &config_check_command,   &config_diff_command,
    &config_apply_command,   &config_export_command,
    &config_schema_command,  &config_import_command,
    &message_list_command,   &message_show_command,
    &message_export_command, &message_import_command,
    &user_add_command,       &user_passwd_command,
    &store_backup_command,   &store_check_command,
    &store_restore_command,  &store_copy_command,
    &store_salvage_command,
};

/* The first words of commands, in the order of help. */
static const char *const NOUNS[] = {
    "serve",     "status",     "console",     "send",         "receive", "explain",     "trace",
    "history",   "config",     "destination", "subscription", "message", "transaction", "link",
    "migration", "connection", "bus",         "user",         "store",   NULL};

static bool has_noun(const Operation *operation, const char *noun)
{
    size_t length = strcspn(operation->name, " ");
    return strlen(noun) == length && strncmp(operation->name, noun, length) == 0;
}

static Command command_for(const Operation *operation)
{
    for (size_t i = 0; i < G_N_ELEMENTS(SPECIAL); i++)
        if (SPECIAL[i]->operation == operation)
            return *SPECIAL[i];
    return (Command){.operation = operation};
}

static void add_commands(GArray *commands, const char *noun)
{
    for (size_t i = 0; i < G_N_ELEMENTS(SPECIAL); i++)
        if (!SPECIAL[i]->operation->run && has_noun(SPECIAL[i]->operation, noun))
            g_array_append_vals(commands, SPECIAL[i], 1);
    for (const Operation *const *operation = admin_operations; *operation; operation++) {
        Command command = command_for(*operation);
        if (has_noun(*operation, noun))
            g_array_append_val(commands, command);
    }
}

/* Those of one noun, or all for NULL. Ended by a zeroed command. */
static GArray *commands_of(const char *only)
{
    GArray *commands = g_array_new(true, true, sizeof(Command));
    for (const char *const *noun = NOUNS; *noun; noun++)
        if (!only || g_str_equal(only, *noun))
            add_commands(commands, *noun);
    return commands;
}

static void print_overview(FILE *stream, const char *noun)
{
    g_autoptr(GArray) commands = commands_of(noun);
    fprintf(stream, "Usage:\n  busbridge COMMAND [OPTION...]\n\n%s\n\nCommands:\n",
            "A bridge between service integration buses and AMQP 1.0.");
    for (const Command *command = (Command *)commands->data; command->operation; command++)
        fprintf(stream, "  %-19s  %s\n", command->operation->name, command->operation->summary);
    fputs("\nOptions:\n"
          "  -c, --config=FILE    " CONFIG_HELP "\n"
          "  -h, --help           Show help; after a command, that command's\n"
          "  --version            Show the version\n",
          stream);
}

/* Help for words that name no command, if that was asked for; otherwise what is wrong. */
static int answer_without_command(char **arguments, bool wants_help)
{
    g_autoptr(GPtrArray) words = parse_words(NULL, arguments);
    const char *noun = words->len > 0 ? words->pdata[0] : NULL;
    const char *verb = words->len > 1 ? words->pdata[1] : NULL;
    bool known = noun && g_strv_contains(NOUNS, noun);

    if (!noun && g_strv_contains((const char *const *)arguments, "--version")) {
        puts("busbridge " BUSBRIDGE_VERSION);
        return EXIT_SUCCESS;
    }
    if (!noun || (known && !verb)) {
        print_overview(wants_help ? stdout : stderr, noun);
        return wants_help ? EXIT_SUCCESS : EXIT_ERROR;
    }

    g_autofree char *wanted = known ? g_strjoin(" ", noun, verb, NULL) : g_strdup(noun);
    g_autofree char *quoted = text_quote(wanted);
    g_autoptr(GArray) commands = commands_of(noun);
    Suggestion suggestion = {.wanted = wanted};
    for (const Command *command = (Command *)commands->data; command->operation; command++)
        suggestion_offer(&suggestion, command->operation->name);
    g_autofree char *hint = known ? suggestion_hint(&suggestion) : suggest_among(noun, NOUNS);
    fprintf(stderr, "busbridge: error: no command %s\n  hint: %s\n", quoted,
            hint ? hint : "'busbridge --help' lists the commands");
    return EXIT_ERROR;
}

json_t *given(const Invocation *invocation, const char *name)
{
    json_t *value = json_object_get(invocation->arguments, name);
    return value ? value : json_object_get(invocation->options, name);
}

static bool run(Invocation *invocation, char **arguments, GError **error)
{
    const Command *command = invocation->command;
    if (invocation->help)
        return parse_print_help(command);
    if (!parse_arguments(invocation, arguments, error))
        return false;
    if (invocation->help)
        return parse_print_help(command);
    return command->run ? command->run(invocation, error) : invoke_and_print(invocation, error);
}

int command_main(char **argv)
{
    bool help_word = argv[1] && g_str_equal(argv[1], "help");
    char **arguments = argv + 1 + help_word;
    g_autoptr(GArray) commands = commands_of(NULL);
    const Command *command = (Command *)commands->data;

    while (command->operation && !parse_names_command(command, arguments))
        command++;
    if (!command->operation)
        return answer_without_command(
            arguments, help_word || g_strv_contains((const char *const *)arguments, "--help") ||
                           g_strv_contains((const char *const *)arguments, "-h"));

    json_auto_t *values = json_object(), *options = json_object();
    Invocation invocation = {
        .command = command, .arguments = values, .options = options, .help = help_word};
    g_autoptr(GError) error = NULL;
    log_configure(G_LOG_LEVEL_WARNING, false);

    bool ok = run(&invocation, arguments, &error);
    ok = channel_close(&invocation, ok ? &error : NULL) && ok;
    ok = ok && output_flush(&error);
    if (!ok)
        print_error(error);
    g_free(invocation.config);
    return ok ? invocation.status : EXIT_ERROR;
}

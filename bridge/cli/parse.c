#include "bridge/cli/parse.h"
#include "bridge/admin/call.h"
#include "busmodel/topology/attributes.h"
#include <stdio.h>

typedef struct {
    Invocation *invocation;
    GStringChunk *texts; /* What the option entries point to. */
    gboolean json, help;
    bool words_only; /* Flags are skipped, whether known or not. */
} ArgumentParser;

static const Parameter *find_in(const Parameter *parameters, const char *name)
{
    for (; parameters && parameters->name; parameters++)
        if (g_str_equal(parameters->name, name))
            return parameters;
    return NULL;
}

static const Parameter *find_parameter(const Command *command, const char *name)
{
    const Parameter *option = find_in(command->options, name);
    return option ? option : find_in(command->operation->parameters, name);
}

static char *name_of_flag(const char *flag)
{
    return g_strdelimit(g_strdup(flag + strspn(flag, "-")), "-", '_');
}

static json_t *text_value(const char *label, const char *text, GError **error)
{
    json_t *value = json_string(text);
    if (!value)
        bus_fail(error, BUS_ERROR_INVALID, "%s is not valid UTF-8", label);
    return value;
}

static bool set_parameter(Invocation *invocation, const Parameter *parameter, const char *label,
                          const char *text, GError **error)
{
    bool is_option = find_in(invocation->command->options, parameter->name) == parameter;
    json_t *values = is_option ? invocation->options : invocation->arguments;
    json_t *earlier = json_object_get(values, parameter->name);
    g_autofree char *path =
        parameter->type == PARAMETER_PATH ? g_canonicalize_filename(text, NULL) : NULL;
    json_auto_t *raw = text_value(label, path ? path : text, error);
    json_auto_t *value = raw ? parameter_value(parameter, raw, error) : NULL;

    if (!value)
        return false;
    if (earlier && parameter->type == PARAMETER_LIST)
        json_array_extend(earlier, value);
    else if (earlier && parameter->type != PARAMETER_FLAG)
        return bus_fail(error, BUS_ERROR_INVALID, "%s is given twice", label);
    else
        json_object_set(values, parameter->name, value);
    return true;
}

/* It stays text, for the operation to parse. A repeated list grows. */
static bool set_attribute(Invocation *invocation, const Attribute *attribute, const char *label,
                          const char *text, GError **error)
{
    const char *earlier = given_text(invocation, attribute->name);
    if (earlier && !attribute->list)
        return bus_fail(error, BUS_ERROR_INVALID, "%s is given twice", label);
    g_autofree char *joined = earlier ? g_strjoin(",", earlier, text, NULL) : g_strdup(text);
    json_t *value = text_value(label, joined, error);
    return value && json_object_set_new(invocation->arguments, attribute->name, value) == 0;
}

static gboolean on_flag(const char *flag, const char *value, void *context, GError **error)
{
    const ArgumentParser *parser = context;
    if (parser->words_only)
        return true;
    Invocation *invocation = parser->invocation;
    g_autofree char *name = name_of_flag(flag);
    const Parameter *parameter = find_parameter(invocation->command, name);
    const char *text = value ? value : "true";

    return parameter ? set_parameter(invocation, parameter, flag, text, error)
                     : set_attribute(invocation, attribute_find(name), flag, text, error);
}

static void add_flag(GOptionGroup *group, ArgumentParser *parser, const char *name, int flags,
                     const char *help, const char *placeholder)
{
    GOptionEntry entries[] = {{g_strdelimit(g_string_chunk_insert(parser->texts, name), "_", '-'),
                               0, flags, G_OPTION_ARG_CALLBACK, on_flag,
                               g_string_chunk_insert(parser->texts, help), placeholder},
                              {0}};
    g_option_group_add_entries(group, entries);
}

static void add_parameters(GOptionGroup *group, ArgumentParser *parser, const Parameter *parameter)
{
    /* As file names, values arrive unconverted whatever the locale. */
    for (; parameter && parameter->name; parameter++)
        if (parameter->help && !parameter->positional)
            add_flag(group, parser, parameter->name,
                     parameter->type == PARAMETER_FLAG ? G_OPTION_FLAG_NO_ARG
                                                       : G_OPTION_FLAG_FILENAME,
                     parameter->help, parameter->placeholder);
}

static const char *placeholder_of(const Attribute *attribute)
{
    static const char *const words[ATTRIBUTE_FLAG + 1] = {[ATTRIBUTE_NAME] = "NAME",
                                                          [ATTRIBUTE_ADDRESS] = "ADDRESS",
                                                          [ATTRIBUTE_NUMBER] = "N",
                                                          [ATTRIBUTE_CHOICE] = "CHOICE",
                                                          [ATTRIBUTE_FLAG] = "BOOL"};
    if (attribute->list)
        return "LIST";
    return words[attribute->type] ? words[attribute->type] : "TEXT";
}

static void add_attributes(GOptionGroup *group, ArgumentParser *parser, unsigned kinds)
{
    for (const Attribute *attribute = ATTRIBUTES; attribute->name; attribute++) {
        if (!(attribute->kinds & kinds))
            continue;
        g_autoptr(GString) help = g_string_new(attribute->help);
        for (const char *const *choice = attribute->choices; choice && *choice; choice++)
            g_string_append_printf(help, "%s %s", choice == attribute->choices ? ":" : ",",
                                   *choice);
        if (attribute->fallback)
            g_string_append_printf(help, " (default %s)", attribute->fallback);
        int optional = attribute->type == ATTRIBUTE_FLAG ? G_OPTION_FLAG_OPTIONAL_ARG : 0;
        add_flag(group, parser, attribute->name, G_OPTION_FLAG_FILENAME | optional, help->str,
                 placeholder_of(attribute));
    }
}

static GOptionContext *context_new(ArgumentParser *parser)
{
    const Command *command = parser->invocation->command;
    GOptionContext *context = g_option_context_new(NULL);
    GOptionGroup *group = g_option_group_new(NULL, NULL, NULL, parser, NULL);
    GOptionEntry json[] = {{"json", 0, 0, G_OPTION_ARG_NONE, &parser->json, "Print JSON", NULL},
                           {0}};
    GOptionEntry common[] = {
        {"config", 'c', 0, G_OPTION_ARG_FILENAME, &parser->invocation->config, CONFIG_HELP, "FILE"},
        {"help", 'h', 0, G_OPTION_ARG_NONE, &parser->help, "Show this help", NULL},
        {0}};

    add_parameters(group, parser, command->operation->parameters);
    add_parameters(group, parser, command->options);
    add_attributes(group, parser, command->operation->attribute_kinds);
    if (!command->without_json)
        g_option_group_add_entries(group, json);
    g_option_group_add_entries(group, common);
    g_option_context_set_main_group(context, group);
    g_option_context_set_help_enabled(context, false);
    g_option_context_set_ignore_unknown_options(context, parser->words_only);
    return context;
}

/* Hands the flags to `parser`, and returns the other arguments, borrowed and followed by NULL.
 * After a failure, that is all of them. */
static GPtrArray *take_flags(ArgumentParser *parser, char **arguments, GError **error)
{
    g_autoptr(GStringChunk) texts = g_string_chunk_new(BUFSIZ);
    parser->texts = texts;
    g_autoptr(GOptionContext) context = context_new(parser);
    int count = (int)g_strv_length(arguments) + 1;
    g_autofree char **argv = g_new(char *, count + 1);
    GPtrArray *rest = g_ptr_array_new();

    argv[0] = "busbridge";
    memcpy(argv + 1, arguments, count * sizeof *argv);
    g_option_context_parse(context, &count, &argv, error);
    for (int i = 1; i < count; i++)
        g_ptr_array_add(rest, argv[i]);
    /* GLib leaves the "--" in place when a word after it starts with a dash. */
    guint separator;
    if (g_ptr_array_find_with_equal_func(rest, "--", g_str_equal, &separator))
        g_ptr_array_remove_index(rest, separator);
    g_ptr_array_add(rest, NULL);
    return rest;
}

GPtrArray *parse_words(const Command *command, char **arguments)
{
    const Command any = {.operation =
                             &(Operation){.parameters = (const Parameter[]){PARAMETER_BUS, {0}}}};
    Invocation invocation = {.command = command ? command : &any};
    g_autoptr(GPtrArray) rest = take_flags(
        &(ArgumentParser){.invocation = &invocation, .words_only = true}, arguments, NULL);
    GPtrArray *words = g_ptr_array_new();

    for (char **word = (char **)rest->pdata; *word; word++)
        if (**word != '-')
            g_ptr_array_add(words, *word);
    g_free(invocation.config);
    return words;
}

bool parse_names_command(const Command *command, char **arguments)
{
    g_auto(GStrv) name = g_strsplit(command->operation->name, " ", -1);
    if (!g_strv_contains((const char *const *)arguments, name[0]))
        return false;
    g_autoptr(GPtrArray) words = parse_words(command, arguments);
    for (guint i = 0; name[i]; i++)
        if (i >= words->len || !g_str_equal(name[i], words->pdata[i]))
            return false;
    return true;
}

static char *usage_of(const Operation *operation)
{
    GString *usage = g_string_new(NULL);
    g_string_printf(usage, "busbridge %s", operation->name);
    for (const Parameter *word = operation->parameters; word && word->name; word++)
        if (word->positional)
            g_string_append_printf(usage, word->required ? " %s" : " [%s]", word->placeholder);
    for (const Parameter *flag = operation->parameters; flag && flag->name; flag++)
        if (flag->required && !flag->positional)
            g_string_append_printf(usage, " --%s %s", flag->name, flag->placeholder);
    return g_string_free(g_string_append(usage, " [OPTION...]"), false);
}

bool parse_print_help(const Command *command)
{
    const Operation *operation = command->operation;
    g_autoptr(GStringChunk) texts = g_string_chunk_new(BUFSIZ);
    ArgumentParser parser = {.invocation = &(Invocation){.command = command}, .texts = texts};
    g_autoptr(GOptionContext) context = context_new(&parser);
    g_autofree char *usage = usage_of(operation);
    g_autofree char *help = g_option_context_get_help(context, true, NULL);
    const char *heading = "\nArguments:\n";

    printf("Usage:\n  %s\n\n%s.\n", usage, operation->summary);
    if (operation->details)
        printf("\n%s\n", operation->details);
    for (const Parameter *word = operation->parameters; word && word->name; word++) {
        if (word->positional) {
            printf("%s  %-12s  %s\n", heading, word->placeholder, word->help);
            heading = "";
        }
    }
    printf("\n%s\n", g_strchomp(strstr(help, "Options:")));
    return true;
}

static bool set_words(Invocation *invocation, char **words, GError **error)
{
    const Operation *operation = invocation->command->operation;
    g_autofree char *usage = usage_of(operation);

    for (const Parameter *parameter = operation->parameters; parameter && parameter->name;
         parameter++) {
        if (parameter->positional && *words &&
            !set_parameter(invocation, parameter, parameter->placeholder, *words++, error))
            return false;
        if (parameter->required && !given(invocation, parameter->name))
            return bus_fail(error, BUS_ERROR_INVALID, "%s%s is missing\n  usage: %s",
                            parameter->positional ? "" : "--",
                            parameter->positional ? parameter->placeholder : parameter->name,
                            usage);
    }
    g_autofree char *extra = *words ? text_quote(*words) : NULL;
    return !extra || bus_fail(error, BUS_ERROR_INVALID, "unexpected %s\n  usage: %s", extra, usage);
}

static void choose_config(Invocation *invocation)
{
    const char *from_environment = g_getenv("BUSBRIDGE_CONFIG");
    if (!invocation->config)
        invocation->config = g_strdup(
            from_environment && *from_environment ? from_environment : BUSBRIDGE_DEFAULT_CONFIG);
}

bool parse_arguments(Invocation *invocation, char **arguments, GError **error)
{
    const char *name = invocation->command->operation->name;
    ArgumentParser parser = {.invocation = invocation};
    g_autoptr(GError) failure = NULL;
    g_autoptr(GPtrArray) words = take_flags(&parser, arguments, &failure);

    if (failure)
        return bus_fail(error, BUS_ERROR_INVALID, "%s\n  hint: see 'busbridge %s --help'",
                        failure->message, name);
    invocation->json = parser.json;
    invocation->help = parser.help;
    choose_config(invocation);
    guint in_name = MIN(strchr(name, ' ') ? 2U : 1U, words->len - 1);
    return invocation->help || set_words(invocation, (char **)words->pdata + in_name, error);
}

/* bridge/cli/parse.h: a command's words, flags and help, all made from its parameters. */
#pragma once
#include "bridge/cli/command.h"

#define CONFIG_HELP                                                                                \
    "The configuration file (default $BUSBRIDGE_CONFIG, else " BUSBRIDGE_DEFAULT_CONFIG ")"

/* The arguments that are neither flags nor their values, borrowed. `command` may be NULL. */
GPtrArray *parse_words(const Command *command, char **arguments);

/* Whether the first words are the command's name. Flags may stand anywhere. */
bool parse_names_command(const Command *command, char **arguments);

/* Fills the invocation. Once it has seen --help, it checks no further. */
bool parse_arguments(Invocation *invocation, char **arguments, GError **error);

/* Returns true. */
bool parse_print_help(const Command *command);

/* config/websphere/variables.h: Liberty's ${variables}. */
#pragma once
#include "config/websphere/xml.h"

/* In rising precedence. The process's environment comes just below server.env. */
typedef enum {
    VARIABLE_DEFAULT,
    VARIABLE_ENVIRONMENT,
    VARIABLE_BOOTSTRAP,
    VARIABLE_FILE,
    VARIABLE_VALUE,
    VARIABLE_SOURCES,
} VariableSource;

typedef struct {
    GHashTable *values[VARIABLE_SOURCES];
} Variables;

/* Starts with the server's folders, server.env, bootstrap.properties and variables/. */
Variables *variables_load(XmlFiles *files, const char *server_folder, Report *notes);
void variables_free(Variables *variables);

void variables_set(Variables *variables, VariableSource source, const char *name,
                   const char *value);

/* Fails on a variable that is undefined, circular or too long. */
char *variables_expand(const Variables *variables, const char *text, GError **error);

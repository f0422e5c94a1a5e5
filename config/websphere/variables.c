#include "config/websphere/variables.h"
#include "busmodel/topology/attributes.h"
#include "config/websphere/properties.h"

/* Together these bound the work, however the variables refer to each other. */
enum { REFERENCES_MAX = 200, EXPANDED_MAX = 8192 };

void variables_set(Variables *variables, VariableSource source, const char *name, const char *value)
{
    g_hash_table_insert(variables->values[source], g_strdup(name), g_strdup(value));
}

static GString *read_optional(XmlFiles *files, const char *path, Report *notes)
{
    g_autoptr(GError) error = NULL;
    GString *text = xml_files_read_text(files, path, &error);
    if (text == NULL && error->code != BUS_ERROR_NOT_FOUND)
        report_add(notes, (FilePosition){.file = xml_files_keep(files, path)}, NULL,
                   "the file cannot be read, so its variables are unknown");
    return text;
}

static void load_properties(GHashTable *into, XmlFiles *files, const char *path, Report *notes)
{
    g_autoptr(GString) text = read_optional(files, path, notes);
    if (text)
        properties_parse(text->str, into);
}

static void load_environment(Variables *variables, XmlFiles *files, const char *path, Report *notes)
{
    g_autoptr(GString) text = read_optional(files, path, notes);
    g_auto(GStrv) lines = g_strsplit(text ? text->str : "", "\n", -1);
    for (char **line = lines; *line; line++) {
        g_auto(GStrv) pair = g_strsplit(g_strstrip(*line), "=", 2);
        if (**line != '#' && g_strv_length(pair) == 2)
            variables_set(variables, VARIABLE_ENVIRONMENT, pair[0], pair[1]);
    }
}

/* A file is a variable, named by its path below variables/, unless it holds properties. */
// NOLINTNEXTLINE(misc-no-recursion): links to folders are not followed.
static void load_folder(Variables *variables, XmlFiles *files, const char *folder, size_t root,
                        Report *notes)
{
    g_autoptr(GPtrArray) paths = folder_list(folder, "");
    for (guint i = 0; i < paths->len; i++) {
        const char *path = paths->pdata[i];
        if (g_file_test(path, G_FILE_TEST_IS_DIR)) {
            if (!g_file_test(path, G_FILE_TEST_IS_SYMLINK))
                load_folder(variables, files, path, root, notes);
        } else if (g_str_has_suffix(path, ".properties")) {
            load_properties(variables->values[VARIABLE_FILE], files, path, notes);
        } else {
            g_autoptr(GString) text = read_optional(files, path, notes);
            if (text)
                variables_set(variables, VARIABLE_FILE, path + root, g_strstrip(text->str));
        }
    }
}

static void set_folders(Variables *variables, const char *server_folder)
{
    static const struct {
        const char *name, *path;
    } FOLDERS[] = {
        {"server.config.dir", "."},
        {"server.output.dir", "."},
        {"wlp.user.dir", "../.."},
        {"wlp.install.dir", "../../.."},
        {"shared.config.dir", "../../shared/config"},
        {"shared.resource.dir", "../../shared/resources"},
    };
    g_autofree char *folder = g_canonicalize_filename(server_folder, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(FOLDERS); i++) {
        g_autofree char *path = g_canonicalize_filename(FOLDERS[i].path, folder);
        g_autofree char *with_slash = g_strconcat(path, "/", NULL);
        variables_set(variables, VARIABLE_BOOTSTRAP, FOLDERS[i].name, with_slash);
    }
    g_autofree char *server = g_path_get_basename(folder);
    variables_set(variables, VARIABLE_BOOTSTRAP, "wlp.server.name", server);
}

static void load_bootstrap(Variables *variables, XmlFiles *files, const char *folder, Report *notes)
{
    GHashTable *values = variables->values[VARIABLE_BOOTSTRAP];
    g_autofree char *path = g_build_filename(folder, "bootstrap.properties", NULL);
    load_properties(values, files, path, notes);
    const char *included = g_hash_table_lookup(values, "bootstrap.include");
    if (included == NULL)
        return;
    g_auto(GStrv) names = g_strsplit(included, ",", -1);
    for (char **name = names; *name; name++) {
        g_autofree char *other = path_from(folder, g_strstrip(*name));
        load_properties(values, files, other, notes);
    }
    /* The including file has the last word. */
    load_properties(values, files, path, notes);
}

Variables *variables_load(XmlFiles *files, const char *server_folder, Report *notes)
{
    Variables *variables = g_new(Variables, 1);
    for (int source = 0; source < VARIABLE_SOURCES; source++)
        variables->values[source] = name_table_new(g_free, g_free);
    set_folders(variables, server_folder);
    g_autofree char *environment = g_build_filename(server_folder, "server.env", NULL);
    load_environment(variables, files, environment, notes);
    load_bootstrap(variables, files, server_folder, notes);
    g_autofree char *folder = g_build_filename(server_folder, "variables", NULL);
    load_folder(variables, files, folder, strlen(folder) + 1, notes);
    return variables;
}

void variables_free(Variables *variables)
{
    for (int source = 0; variables && source < VARIABLE_SOURCES; source++)
        g_hash_table_unref(variables->values[source]);
    g_free(variables);
}

/* a.b is also found as a_b and A_B. */
static const char *from_environment(const Variables *variables, const char *name)
{
    name += g_str_has_prefix(name, "env.") ? strlen("env.") : 0;
    g_autofree char *plain =
        g_strcanon(g_strdup(name), G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS, '_');
    g_autofree char *upper = g_ascii_strup(plain, -1);
    const char *spellings[] = {name, plain, upper};
    for (size_t i = 0; i < G_N_ELEMENTS(spellings); i++) {
        const char *value =
            g_hash_table_lookup(variables->values[VARIABLE_ENVIRONMENT], spellings[i]);
        if (value || (value = g_getenv(spellings[i])))
            return value;
    }
    return NULL;
}

static const char *look_up(const Variables *variables, const char *name)
{
    for (int source = VARIABLE_SOURCES - 1; source >= 0; source--) {
        const char *value = source == VARIABLE_ENVIRONMENT
                                ? from_environment(variables, name)
                                : g_hash_table_lookup(variables->values[source], name);
        if (value)
            return value;
    }
    return NULL;
}

typedef struct {
    const Variables *variables;
    int references;
} Expansion;

// NOLINTBEGIN(misc-no-recursion): REFERENCES_MAX bounds the depth.
static bool expand(Expansion *expansion, const char *text, GString *out, GError **error);

static bool read_operand(Expansion *expansion, char *operand, gint64 *number)
{
    const char *value = look_up(expansion->variables, g_strstrip(operand));
    g_autoptr(GString) text = g_string_new(NULL);
    return expand(expansion, value ? value : operand, text, NULL) &&
           g_ascii_string_to_signed(text->str, 10, INT32_MIN, INT32_MAX, number, NULL);
}

/* One of + - * / between two variables or whole numbers. */
static bool calculate(Expansion *expansion, const char *formula, GString *out)
{
    size_t split = strcspn(formula, "+*/");
    if (formula[split] == '\0' && strchr(formula, '-'))
        split = (size_t)(strrchr(formula, '-') - formula);
    char sign = formula[split];
    g_autofree char *left = g_strndup(formula, split);
    g_autofree char *right = g_strdup(formula + split + (sign != '\0'));
    gint64 a = 0, b = 0;
    if (sign == '\0' || !read_operand(expansion, left, &a) || !read_operand(expansion, right, &b) ||
        (sign == '/' && b == 0))
        return false;
    gint64 result = sign == '+' ? a + b : sign == '-' ? a - b : sign == '*' ? a * b : a / b;
    g_string_append_printf(out, "%" G_GINT64_FORMAT, result);
    return true;
}

static bool expand(Expansion *expansion, const char *text, GString *out, GError **error)
{
    if (strnlen(text, EXPANDED_MAX) + out->len >= EXPANDED_MAX)
        return bus_fail(error, BUS_ERROR_LIMIT, "the value is longer than %d bytes", EXPANDED_MAX);
    const char *start = NULL, *end = NULL;
    while ((start = strstr(text, "${")) && (end = strchr(start, '}'))) {
        g_string_append_len(out, text, start - text);
        text = end + 1;
        g_autofree char *name = g_strndup(start + 2, (size_t)(end - start - 2));
        g_autofree char *quoted = text_quote(name);
        if (++expansion->references > REFERENCES_MAX)
            return bus_fail(error, BUS_ERROR_LIMIT,
                            "the variable %s refers to itself, or to too many others", quoted);
        const char *value = look_up(expansion->variables, name);
        if (value && !expand(expansion, value, out, error))
            return false;
        if (value == NULL && !calculate(expansion, name, out))
            return bus_fail(error, BUS_ERROR_NOT_FOUND, "the variable %s is unresolved", quoted);
    }
    g_string_append(out, text);
    return true;
}
// NOLINTEND(misc-no-recursion)

char *variables_expand(const Variables *variables, const char *text, GError **error)
{
    g_autoptr(GString) out = g_string_new(NULL);
    return expand(&(Expansion){variables, 0}, text, out, error) ? g_strdup(out->str) : NULL;
}

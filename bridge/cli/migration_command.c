/* bridge/cli/migration_command.c: `migration status` for a terminal, with its exit status. */
#include "bridge/cli/channel.h"
#include "bridge/cli/output.h"
#include "bridge/operations/operations.h"

static void print_list(const char *title, const json_t *lines)
{
    size_t index;
    json_t *line;
    if (json_array_size(lines) > 0)
        printf("\n%s\n", title);
    json_array_foreach (lines, index, line)
        print_line(stdout, "  %s", json_string_value(line));
}

static bool show_status(Invocation *invocation, GError **error)
{
    static const Column COLUMNS[] = {{"name", "DESTINATION"},
                                     {"kind", "KIND"},
                                     {"phase", "PHASE"},
                                     {"depth", "HERE"},
                                     {"in_transit", "IN-TRANSIT"},
                                     {"old_depth", "OLD-BUS"},
                                     {"delayed", "DELAYED"},
                                     {"old_consumers", "OLD-CONSUMERS"},
                                     {0}};
    json_auto_t *report = invoke(invocation, NULL, NULL, error);
    if (report == NULL)
        return false;
    bool safe = json_is_true(json_object_get(report, "safe"));
    invocation->status = safe ? EXIT_SUCCESS : EXIT_DIFFERENT;
    if (invocation->json) {
        print_json(report, false);
        return true;
    }
    print_table(json_object_get(report, "destinations"), COLUMNS);
    print_list("Left to do:", json_object_get(report, "reasons"));
    print_list("Could not see:", json_object_get(report, "unseen"));
    printf("\n%s to stop the old bus.\n", safe ? "Safe" : "Not safe");
    return true;
}

const Command migration_status_command = {.operation = &migration_status_operation,
                                          .run = show_status};

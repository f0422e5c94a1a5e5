/* bridge/cli/message_commands.c: pages and bodies for a terminal, and the files of messages. */
#include "bridge/admin/stats.h"
#include "bridge/cli/channel.h"
#include "bridge/cli/output.h"
#include "bridge/operations/operations.h"
#include "store/database/files.h"
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

/* What one call imports, which the server does in one iteration of its loop. */
enum { CHUNK_MESSAGES = 512, CHUNK_BYTES = 256 << 10, PROGRESS_MESSAGES = 50000 };

static bool list_messages(Invocation *invocation, GError **error)
{
    json_auto_t *rows = invoke(invocation, NULL, NULL, error);
    if (!rows)
        return false;
    print_result(invocation, rows);
    size_t count = json_array_size(rows);
    if (count && count == given_number(invocation, "limit", MESSAGE_PAGE) && !invocation->json)
        print_line(stderr, "note: for the next page, add --after %s",
                   text_at(json_array_get(rows, count - 1), "cursor"));
    return true;
}

const Command message_list_command = {.operation = &message_list_operation, .run = list_messages};

static bool show_message(Invocation *invocation, GError **error)
{
    json_auto_t *message = invoke(invocation, NULL, NULL, error);
    if (message && invocation->json)
        print_json(message, false);
    else if (message)
        print_message(message);
    return message != NULL;
}

const Command message_show_command = {.operation = &message_show_operation, .run = show_message};

static bool write_record(void *file, json_t *record, GError **error)
{
    g_autofree char *line = json_dumps(record, JSON_COMPACT | JSON_ENSURE_ASCII);
    return fprintf(file, "%s\n", line) > 0 || files_fail(error, "write", "the messages");
}

/* The user may delete the messages next, so the file and its name must be on disk. */
static bool sync_file(FILE *file, const char *path, GError **error)
{
    if (fflush(file) != 0 || fsync(fileno(file)) != 0)
        return files_fail(error, "write", path);
    return files_sync_parent(path, error);
}

static bool export_messages(Invocation *invocation, GError **error)
{
    const char *path = given_text(invocation, "file");
    if (!path) {
        json_auto_t *result = invoke(invocation, write_record, stdout, error);
        if (!result || !output_flush(error))
            return false;
        print_line(stderr, "%s", text_at(result, "summary"));
        return true;
    }

    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return files_fail(error, "create", path);
    FILE *file = fdopen(fd, "w");
    json_auto_t *result = invoke(invocation, write_record, file, error);
    bool complete = result && sync_file(file, path, error);
    fclose(file);
    if (complete)
        print_result(invocation, result);
    else
        unlink(path);
    return complete;
}

const Command message_export_command = {
    .operation = &message_export_operation,
    .options = (const Parameter[]){{.name = "file",
                                    .placeholder = "FILE",
                                    .help = "A new file to write, in place of standard output"},
                                   {0}},
    .run = export_messages,
};

typedef struct {
    Invocation *invocation;
    json_t *chunk;
    size_t chunk_bytes;
    uint64_t skipped, imported;
} MessageImport;

static bool send_chunk(MessageImport *importer, GError **error)
{
    json_object_set(importer->invocation->arguments, "messages", importer->chunk);
    json_auto_t *result = invoke(importer->invocation, NULL, NULL, error);
    json_array_clear(importer->chunk);
    importer->chunk_bytes = 0;
    if (!result)
        return false;

    uint64_t before = importer->imported;
    importer->imported += number_at(result, "messages");
    if (importer->imported / PROGRESS_MESSAGES > before / PROGRESS_MESSAGES)
        print_progress(importer->imported, 0);
    return !text_at(result, "refusal") ||
           bus_fail(error, BUS_ERROR_INVALID, "%s", text_at(result, "refusal"));
}

static bool import_lines(MessageImport *importer, FILE *file, GError **error)
{
    g_autofree char *line = NULL;
    size_t capacity = 0;

    for (ssize_t length; (length = getline(&line, &capacity, file)) > 0;) {
        if (importer->skipped < given_number(importer->invocation, "skip", 0)) {
            importer->skipped++;
            continue;
        }
        json_error_t problem;
        json_t *record = json_loadb(line, length, 0, &problem);
        if (!record)
            return send_chunk(importer, error) &&
                   bus_fail(error, BUS_ERROR_INVALID, "not JSON: %s", problem.text);
        json_array_append_new(importer->chunk, record);
        importer->chunk_bytes += length;
        if ((importer->chunk_bytes >= CHUNK_BYTES ||
             json_array_size(importer->chunk) == CHUNK_MESSAGES) &&
            !send_chunk(importer, error))
            return false;
    }
    if (ferror(file))
        return files_fail(error, "read", "the messages");
    return json_array_size(importer->chunk) == 0 || send_chunk(importer, error);
}

static bool import_file(Invocation *invocation, FILE *file, GError **error)
{
    json_auto_t *chunk = json_array();
    MessageImport importer = {.invocation = invocation, .chunk = chunk};
    g_autoptr(GError) failure = NULL;

    /* An empty chunk first, so that a bad target is not blamed on a line. */
    if (!send_chunk(&importer, error))
        return false;
    if (!import_lines(&importer, file, &failure)) {
        uint64_t done = importer.skipped + importer.imported;
        return bus_fail(error, failure->code,
                        "line %" PRIu64 ": %s\n  hint: %" PRIu64
                        " imported; to go on from this line, add --skip %" PRIu64,
                        done + 1, failure->message, importer.imported, done);
    }
    print_progress_end();
    json_auto_t *result = json_pack("{so sI}", "summary",
                                    json_sprintf("Imported %" PRIu64 " message%s",
                                                 importer.imported, plural(importer.imported)),
                                    "messages", (json_int_t)importer.imported);
    print_result(invocation, result);
    return true;
}

static bool import_messages(Invocation *invocation, GError **error)
{
    const char *path = given_text(invocation, "file");
    FILE *file = path ? fopen(path, "re") : stdin;
    if (!file)
        return files_fail(error, "open", path);
    bool imported = import_file(invocation, file, error);
    if (path)
        fclose(file);
    return imported;
}

const Command message_import_command = {
    .operation = &message_import_operation,
    .options = (const Parameter[]){{.name = "file",
                                    .placeholder = "FILE",
                                    .help = "The file to read, in place of standard input"},
                                   {.name = "skip",
                                    .type = PARAMETER_NUMBER,
                                    .placeholder = "N",
                                    .help = "Leave out the first N lines"},
                                   {0}},
    .run = import_messages,
};

/* bridge/cli/message_commands.c: pages and bodies for a terminal, and the files of messages. */
#include "bridge/admin/stats.h"
#include "bridge/cli/channel.h"
#include "bridge/cli/output.h"
#include "bridge/operations/operations.h"
#include "busmodel/base/text.h"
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

typedef struct {
    FILE *file;
    GString *pieces; /* Of the next record. They wait, so that only whole lines are written. */
} MessageExport;

static bool write_record(void *context, json_t *chunk, GError **error)
{
    MessageExport *exporter = context;
    if (text_at(chunk, "piece")) {
        g_string_append(exporter->pieces, text_at(chunk, "piece"));
        return true;
    }
    if (exporter->pieces->len > 0) {
        g_string_append(exporter->pieces, text_at(chunk, "amqp"));
        json_object_set_new(chunk, "amqp", json_string_nocheck(exporter->pieces->str));
        g_string_truncate(exporter->pieces, 0);
    }
    return (json_dumpf(chunk, exporter->file, JSON_COMPACT | JSON_ENSURE_ASCII) == 0 &&
            fputc('\n', exporter->file) != EOF) ||
           files_fail(error, "write", "the messages");
}

static json_t *export_to(Invocation *invocation, FILE *file, GError **error)
{
    g_autoptr(GString) pieces = g_string_new(NULL);
    return invoke(invocation, write_record, &(MessageExport){file, pieces}, error);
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
        json_auto_t *result = export_to(invocation, stdout, error);
        if (!result || !output_flush(error))
            return false;
        print_line(stderr, "%s", text_at(result, "summary"));
        return true;
    }

    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return files_fail(error, "create", path);
    FILE *file = fdopen(fd, "w");
    json_auto_t *result = export_to(invocation, file, error);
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
    Bytes pieces; /* What is left to send of a large message's base64. */
    uint64_t skipped, imported;
} MessageImport;

static bool send_piece(void *context, json_t *request, GError **error)
{
    MessageImport *importer = context;
    Bytes *rest = &importer->pieces;
    size_t size = MIN(rest->size, CHUNK_BYTES);
    json_t *piece = json_stringn((const char *)rest->data, size);
    if (!piece)
        return bus_fail(error, BUS_ERROR_INVALID, "\"amqp\" is not base64");
    channel_send_input(importer->invocation, piece);
    *rest = (Bytes){rest->data + size, rest->size - size};
    return true;
}

static bool send_chunk(MessageImport *importer, GError **error)
{
    uint64_t line = importer->skipped + importer->imported;
    json_object_update_new(
        importer->invocation->arguments,
        json_pack("{sO sb sI sb}", "messages", importer->chunk, "pieces", importer->pieces.size > 0,
                  "line", (json_int_t)line, "first",
                  importer->imported == 0 && !given(importer->invocation, "skip")));
    json_auto_t *result = invoke(importer->invocation, send_piece, importer, error);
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

static bool send_large(MessageImport *importer, json_t *record, GError **error)
{
    json_auto_t *base64 = json_incref(json_object_get(record, "amqp"));
    if (!send_chunk(importer, error))
        return false;
    json_object_set_new(record, "amqp", json_string(""));
    json_array_append(importer->chunk, record);
    importer->pieces = bytes_of(json_string_value(base64));
    return send_chunk(importer, error);
}

static bool import_line(MessageImport *importer, const char *line, size_t length, GError **error)
{
    /* What came before goes first, so that a failure is blamed on its own line. */
    if (strspn(line, " \t\r\n") == length) {
        bool sent = send_chunk(importer, error);
        importer->skipped += sent;
        return sent;
    }
    json_error_t problem;
    const char *text = text_skip_bom(line);
    json_auto_t *record = json_loadb(text, length - (size_t)(text - line), 0, &problem);
    if (!record)
        return send_chunk(importer, error) &&
               bus_fail(error, BUS_ERROR_INVALID, "not JSON: %s", problem.text);
    if (json_string_length(json_object_get(record, "amqp")) > CHUNK_BYTES)
        return send_large(importer, record, error);

    json_array_append(importer->chunk, record);
    importer->chunk_bytes += length;
    return (importer->chunk_bytes < CHUNK_BYTES &&
            json_array_size(importer->chunk) < CHUNK_MESSAGES) ||
           send_chunk(importer, error);
}

static bool import_lines(MessageImport *importer, FILE *file, GError **error)
{
    g_autofree char *line = NULL;
    size_t capacity = 0;

    for (ssize_t length; (length = getline(&line, &capacity, file)) > 0;) {
        if (!given(importer->invocation, "source")) {
            g_autofree char *digest =
                g_compute_checksum_for_string(G_CHECKSUM_SHA256, line, length);
            json_object_set_new(importer->invocation->arguments, "source", json_string(digest));
        }
        if (importer->skipped < given_number(importer->invocation, "skip", 0))
            importer->skipped++;
        else if (!import_line(importer, line, (size_t)length, error))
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
        if (failure->code == BUS_ERROR_IN_USE)
            return bus_fail(error, failure->code, "%s", failure->message);
        /* The server knows whether it stored the lines that it never answered for. */
        if (failure->code == BUS_ERROR_SYSTEM)
            return bus_fail(error, failure->code,
                            "%s\n  hint: run it again without --skip, to learn how far it got",
                            failure->message);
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

    /* Only once the user knows. If this fails, a second import merely asks for --skip. */
    fflush(stdout);
    json_object_set_new(invocation->arguments, "finished", json_true());
    send_chunk(&importer, NULL);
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

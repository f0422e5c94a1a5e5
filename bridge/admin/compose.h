/* bridge/admin/compose.h: encodes the message that a command's arguments describe. */
#pragma once
#include "bridge/admin/admin.h"

#define NUMBER_MARK "{n}"

typedef struct {
    const json_t *arguments; /* Borrowed: "body", and PARAMETERS_COMPOSE. */
    GByteArray *header, *application;
    GByteArray *body; /* The owner may put a body section here, in place of the text of "body". */
    GByteArray *encoded;
} Composer;

/* Needs composer_clear even if it fails. */
bool composer_init(Composer *composer, const json_t *arguments, GError **error);
void composer_clear(Composer *composer);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Composer, composer_clear)

/* Borrowed until the next call. A `number` other than 0 replaces NUMBER_MARK in ids and the body.
 */
Bytes composer_encode(Composer *composer, uint64_t number);

#define PARAMETERS_COMPOSE                                                                         \
    {"priority", PARAMETER_NUMBER, "N", .help = "0 to 9 (default the destination's)"},             \
        {"property", PARAMETER_LIST, "NAME=VALUE",                                                 \
         .help =                                                                                   \
             "An application property, also as NAME:int=5, :long, :double or :bool; repeatable"},  \
        {"ttl", PARAMETER_NUMBER, "MILLISECONDS", .help = "The lifetime (default unlimited)"},     \
        {"non_durable", PARAMETER_FLAG, .help = "Do not ask for the message to be stored"},        \
        {"message_id", PARAMETER_TEXT, "TEXT", .help = "The message-id"},                          \
        {"correlation_id", PARAMETER_TEXT, "TEXT", .help = "The correlation-id"},                  \
        {"group_id", PARAMETER_TEXT, "TEXT", .help = "The group-id"},                              \
        {"subject", PARAMETER_TEXT, "TEXT", .help = "The subject"},                                \
        {"reply_to", PARAMETER_TEXT, "ADDRESS", .help = "Where replies should go"},                \
    {                                                                                              \
        "content_type", PARAMETER_TEXT, "TYPE", .help = "The body's MIME type"                     \
    }

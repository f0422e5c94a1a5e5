/* busmodel/mediation/converter.h: makes one section of a body, while its bytes pass in pieces.
 * On the way it can convert between a character set and UTF-8 text. */
#pragma once
#include "busmodel/message/message.h"

typedef struct Converter Converter;

/* `charset` is a name that iconv knows. With NULL the content stays as it is, and becomes one
 * amqp-value: a list of sequences, or bytes, or with `to_text` a string if it is valid as one. */
Converter *converter_new(const char *charset, bool to_text);
void converter_free(Converter *converter);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Converter, converter_free)

/* Takes more of the encoded body sections, and of any footer. Appends
 * the converted content to `out`, and then the footer. Fails rather than replace a character. */
bool converter_add(Converter *converter, Bytes more, bool last, GByteArray *out, GError **error);
/* After the last: appends the start of the one section that the content belongs to. */
void converter_put_start(const Converter *converter, GByteArray *out);

/* Converts a body that is not in memory. */
typedef struct {
    Message *(*convert)(void *context, const Message *message, const char *charset, bool to_text,
                        GError **error);
    void *context;
} SpooledConverter;

/* A copy of `message` with its body converted: by `spooled`, if it is spooled. */
Message *convert_body(const Message *message, const char *charset, bool to_text,
                      const SpooledConverter *spooled, GError **error);

/* A new reference to `message` with one amqp-value as its body, for clients that read no other. */
Message *convert_to_value(Message *message, const SpooledConverter *spooled, GError **error);

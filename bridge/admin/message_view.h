/* bridge/admin/message_view.h: a message as JSON for people. Whatever its bytes, the result is
 * valid UTF-8 of bounded size. */
#pragma once
#include "busmodel/message/message.h"

/* Adds priority, durable, size, message_id, correlation_id, subject and topic. */
void message_view_summary(const Message *message, json_t *row);

/* Adds the lifetime, properties, application_properties, annotations and footer. */
void message_view_sections(const Message *message, json_t *row);

/* {"encoding", "content", "size", "truncated"}, from at most `limit` bytes. The encoding is text,
 * hex, or json for an AMQP value of another type. */
json_t *message_view_body(const Message *message, size_t limit, bool hex);

/* The same in hex, from byte `offset` of the body on. */
json_t *message_view_body_range(const Message *message, size_t offset, size_t limit);

/* Whether `word` stands, not as part of a longer word or number, in an id as AMQP or JMS shows it,
 * in a property's value, or in the first 4 KiB of the body. */
bool message_view_mentions(const Message *message, const char *word);

/* The content of such a body as one text. */
char *message_body_text(const json_t *body);

/* A short value, such as an id or a reason. */
json_t *message_view_value(WireValue value);

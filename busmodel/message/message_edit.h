/* busmodel/message/message_edit.h: copies of a message with one part changed and all other bytes
 * kept. Each returns a new reference with the same envelope. Values are passed AMQP-encoded. */
#pragma once
#include "busmodel/message/message.h"

Message *message_copy(const Message *message);

/* Gives `copy`, which has just been scanned, the envelope of `message`. */
void message_copy_envelope(Message *copy, const Message *message);

/* For a message with a spooled `body`, a new SECTION_BODY replaces its footer too. */
Message *message_with_section(const Message *message, Section section, Bytes encoded);

/* Replaces its body and footer with `start`, and then the spooled `rest` unless that is NULL. */
Message *message_with_body(const Message *message, Bytes start, Body *rest);
Message *message_with_property(const Message *message, Property property, Bytes encoded);
Message *message_with_text_property(const Message *message, Property property, const char *text);

/* In a section that is a map, drops the keys that start with `prefix`, then appends `count`
 * encoded keys and values (two for each pair). */
Message *message_with_pairs(const Message *message, Section section, const char *prefix,
                            Bytes pairs, uint32_t count);
/* The same for one key and its value. */
Message *message_with_pair(const Message *message, Section section, const char *key, Bytes value);
/* As message_with_pairs for the application properties, dropping the keys that `drops` picks. It
 * takes `message`, and makes no copy of one that nobody else has. */
typedef bool KeyTest(const void *context, Bytes key);
Message *message_edit_properties(Message *message, KeyTest *drops, const void *context, Bytes pairs,
                                 uint32_t count);

/* busmodel/selector/selector.h: JMS message selectors, compiled once and evaluated on raw messages.
 */
#pragma once
#include "busmodel/message/message.h"

typedef struct Selector Selector;

/* A mistake is BUS_ERROR_INVALID with its position. Callers bound the length, and treat blank
 * text as no selector. */
Selector *selector_compile(const char *text, GError **error);
void selector_free(Selector *selector);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Selector, selector_free)

const char *selector_text(const Selector *selector);

/* `failures` counts failed deliveries here, on top of the count that the message arrived with. */
bool selector_matches(const Selector *selector, const Message *message, uint32_t failures);

/* A digest of a string or number, for indexes. Equal values have equal keys, in every process
 * and release, because the store keeps them. 0 stands for no value. */
typedef uint32_t SelectorKey;

/* If only messages with one value of one identifier can match, returns that identifier and the
 * value's key; otherwise NULL. JMSCorrelationID is preferred where there is a choice. */
const char *selector_required(const Selector *selector, SelectorKey *key);

/* The key of the message's value for `identifier`. */
SelectorKey selector_key_of(const Message *message, const char *identifier);

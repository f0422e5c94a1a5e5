/* busmodel/paging/conversion.h: converts spooled bodies (mediation/converter.h), a chunk at a time,
 * into new spooled bodies. Whoever needs the result asks again until it is there. */
#pragma once
#include "busmodel/bus/bus.h"
#include "busmodel/commit/pipeline.h"
#include "busmodel/message/message.h"

typedef struct Conversions Conversions;

Conversions *conversions_new(Broker *broker);
void conversions_free(Conversions *conversions);
Conversions *broker_conversions(const Broker *broker);

/* A copy of `message`, which is or was made of `sent`, with its body converted. Fails with
 * BUS_ERROR_PENDING until then, and with BUS_ERROR_FULL if the store cannot do its part for now.
 * The result is kept while anybody has `sent`, or asks for it. */
Message *conversions_get(Conversions *conversions, Message *sent, const Message *message,
                         const char *charset, bool to_text, GError **error);
/* For one that does not ask on each pass: wakes it when any ends, and at the next sweep. */
void conversions_await(Conversions *conversions, Waiter *waiter);
/* Once `sent` is published. */
void conversions_forget(Conversions *conversions, const Message *sent);

typedef enum { CONVERSIONS_WAIT, CONVERSIONS_GO_ON, CONVERSIONS_ONE_ENDED } ConversionProgress;
/* Converts one chunk at most. */
ConversionProgress conversions_work(Conversions *conversions);
/* Drops those that nobody wants any more. Call once a second. */
void conversions_sweep(Conversions *conversions);

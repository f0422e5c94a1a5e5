/* busmodel/paging/conversion.h: converts spooled bodies for mediation rules, a chunk at a time,
 * into new spooled bodies. Nothing is queued meanwhile: the sender asks again until it is done. */
#pragma once
#include "busmodel/bus/bus.h"
#include "busmodel/message/message.h"

typedef struct Conversions Conversions;

Conversions *conversions_new(Broker *broker);
void conversions_free(Conversions *conversions);

/* A copy of `message`, which rules have made of `sent`, with its body converted. Fails with
 * BUS_ERROR_PENDING until then, and with BUS_ERROR_FULL if the store cannot do its part for now.
 * The result is kept while anybody has `sent`, or asks for it. */
Message *conversions_get(Conversions *conversions, Message *sent, const Message *message,
                         const char *charset, bool to_text, GError **error);
/* Once `sent` is published. */
void conversions_forget(Conversions *conversions, const Message *sent);

typedef enum { CONVERSIONS_WAIT, CONVERSIONS_GO_ON, CONVERSIONS_ONE_ENDED } ConversionProgress;
/* Converts one chunk at most. */
ConversionProgress conversions_work(Conversions *conversions);
/* Drops those that nobody wants any more. Call once a second. */
void conversions_sweep(Conversions *conversions);

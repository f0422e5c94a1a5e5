/* busmodel/message/wire_stream.h: checks AMQP values as wire_check does, while their bytes pass in
 * pieces and are not kept. */
#pragma once
#include "busmodel/message/wire.h"

typedef struct WireStream WireStream;

/* Called as each outermost value begins, with its type and descriptor. Returns NULL, or a fault. */
typedef const char *WireStreamValue(void *context, uint64_t position, const WireValue *value);

WireStream *wire_stream_new(int nesting, WireStreamValue *on_value, void *context);
void wire_stream_free(WireStream *stream);

/* These return NULL, or what is wrong; after that, call neither again. */
const char *wire_stream_add(WireStream *stream, Bytes more);
const char *wire_stream_end(const WireStream *stream);

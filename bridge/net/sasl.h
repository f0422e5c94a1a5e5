/* bridge/net/sasl.h: the protocol headers and SASL frames that come before AMQP, for either
 * side. It reads no byte too many, so whatever the peer pipelined is still in the stream. */
#pragma once
#include "bridge/net/stream.h"
#include "busmodel/message/wire.h"

enum {
    PROTOCOL_HEADER_SIZE = 8,
    SASL_FRAME_MAX = 4096,
    SASL_TOKEN_FRAME_MAX = 32768,
    SASL_FIELDS = 2
};

#define PROTOCOL_AMQP ((Bytes){(const uint8_t *)"AMQP\0\1\0\0", PROTOCOL_HEADER_SIZE})
#define PROTOCOL_SASL ((Bytes){(const uint8_t *)"AMQP\3\1\0\0", PROTOCOL_HEADER_SIZE})

typedef enum { SASL_OK, SASL_AUTH, SASL_SYS, SASL_SYS_PERM, SASL_SYS_TEMP } SaslCode;

typedef struct {
    Stream *stream; /* Owned. */
    GByteArray *output;
    const char *failure; /* Set for good once the stream ends or the peer breaks the protocol. */
    size_t filled, frame_max;
    uint8_t *input;
} SaslIo;

void sasl_init(SaslIo *sasl, Stream *stream, size_t frame_max);
/* Frees the stream, unless it was taken, and wipes any password that passed. */
void sasl_clear(SaslIo *sasl);
Stream *sasl_take_stream(SaslIo *sasl);

/* Each of these returns false after a failure, or after asking the stream to call back. What they
 * give borrows the input until the next read. */
bool sasl_flush(SaslIo *sasl);
bool sasl_read_header(SaslIo *sasl, Bytes *header);
bool sasl_read_frame(SaslIo *sasl, uint64_t expected, WireValue fields[SASL_FIELDS]);

/* Starts a frame in `output`: write its fields there, then pass the result to sasl_end. */
typedef struct {
    size_t frame, list;
} FrameStart;
FrameStart sasl_begin(SaslIo *sasl, uint8_t performative);
void sasl_end(SaslIo *sasl, FrameStart start, uint32_t fields);

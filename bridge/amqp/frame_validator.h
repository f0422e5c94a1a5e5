/* bridge/amqp/frame_validator.h: checks each AMQP frame before Proton sees it. Proton aborts on
 * some bad input, recurses without limit on other, and hides fields that the bridge needs. */
#pragma once
#include "busmodel/base/configured_limits.h"
#include "busmodel/message/wire.h"

enum { FRAME_HEADER_SIZE = 8, FRAME_FIELDS = 14 };

/* Positions among a performative's fields. */
enum { OPEN_CONTAINER, OPEN_HOSTNAME, OPEN_OFFERED = 7, OPEN_DESIRED, OPEN_PROPERTIES };
enum {
    ATTACH_NAME,
    ATTACH_HANDLE,
    ATTACH_ROLE,
    ATTACH_SOURCE = 5,
    ATTACH_TARGET,
    ATTACH_OFFERED = 11,
    ATTACH_DESIRED,
    ATTACH_PROPERTIES
};
enum {
    TRANSFER_HANDLE,
    TRANSFER_ID,
    TRANSFER_TAG,
    TRANSFER_FORMAT,
    TRANSFER_SETTLED,
    TRANSFER_MORE,
    TRANSFER_STATE = 7,
    TRANSFER_RESUME,
    TRANSFER_ABORTED
};
enum { DISPOSITION_SETTLED = 3, DISPOSITION_STATE };

/* Borrows the bytes that it was read from. */
typedef struct {
    size_t size; /* On the wire. */
    uint16_t channel;
    uint64_t code; /* AMQP_OPEN to AMQP_CLOSE; 0 for a heartbeat. */
    Bytes performative;
    WireValue fields[FRAME_FIELDS]; /* As many as this performative has. */
    Bytes payload;
} Frame;

/* One connection's sessions and links, as its peer has declared them. */
typedef struct FrameValidator FrameValidator;

FrameValidator *validator_new(const Limits *limits);
void validator_free(FrameValidator *validator);

typedef enum { FRAME_VALID, FRAME_INCOMPLETE, FRAME_REFUSED } FrameResult;

/* Reads the frame at the start of `input`. */
FrameResult validator_read_frame(FrameValidator *validator, Bytes input, Frame *frame,
                                 GError **error);

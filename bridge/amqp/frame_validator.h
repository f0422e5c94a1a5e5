/* bridge/amqp/frame_validator.h: checks each AMQP frame before Proton sees it. Proton aborts on
 * some bad input, recurses without limit on other, and hides fields that the bridge needs. */
#pragma once
#include "busmodel/base/configured_limits.h"
#include "busmodel/message/wire.h"

enum { FRAME_HEADER_SIZE = 8, FRAME_FIELDS = 14, DELIVERY_TAG_MAX = 32 };

/* Positions among a performative's fields. */
enum { OPEN_CONTAINER, OPEN_HOSTNAME, OPEN_OFFERED = 7, OPEN_DESIRED, OPEN_PROPERTIES };
enum { BEGIN_INCOMING_WINDOW = 2, BEGIN_HANDLE_MAX = 4 };
enum {
    FLOW_NEXT_INCOMING,
    FLOW_INCOMING_WINDOW,
    FLOW_NEXT_OUTGOING,
    FLOW_HANDLE = 4,
    FLOW_DELIVERY_COUNT,
    FLOW_CREDIT,
    FLOW_DRAIN = 8,
    FLOW_ECHO,
    FLOW_PROPERTIES
};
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
enum {
    DISPOSITION_ROLE,
    DISPOSITION_FIRST,
    DISPOSITION_LAST,
    DISPOSITION_SETTLED,
    DISPOSITION_STATE
};

/* Borrows the bytes that it was read from. */
typedef struct {
    size_t size; /* On the wire. */
    uint16_t channel;
    uint64_t code; /* AMQP_OPEN to AMQP_CLOSE; 0 for a heartbeat. */
    Bytes performative;
    WireValue fields[FRAME_FIELDS];
    size_t field_count; /* As many as this performative has. */
    Bytes payload;
    bool name_in_use;      /* An attach that is named like another link of its session. */
    const char *condition; /* Why it is not valid. */
} Frame;

/* Fills `size` and `channel`. */
static inline void frame_read_header(const uint8_t header[FRAME_HEADER_SIZE], Frame *frame)
{
    frame->size =
        (size_t)header[0] << 24 | (size_t)header[1] << 16 | (size_t)header[2] << 8 | header[3];
    frame->channel = (uint16_t)(header[6] << 8 | header[7]);
}

/* One connection's sessions and links, as its peer has declared them. */
typedef struct FrameValidator FrameValidator;

FrameValidator *validator_new(const Limits *limits);
void validator_free(FrameValidator *validator);

typedef enum {
    FRAME_VALID,
    FRAME_INCOMPLETE,
    FRAME_ENDS_SESSION, /* Later frames of that session read as heartbeats, up to the peer's end. */
    FRAME_ENDS_CONNECTION,
} FrameResult;

#define FRAMING_ERROR "amqp:connection:framing-error"

/* Reads the frame at the start of `input`. `error` must not be NULL. */
FrameResult validator_read_frame(FrameValidator *validator, Bytes input, Frame *frame,
                                 GError **error);

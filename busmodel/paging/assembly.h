/* busmodel/paging/assembly.h: joins the frames of an arriving message. Past LARGE_MESSAGE bytes it
 * keeps only the head in memory, and spools the rest. */
#pragma once
#include "busmodel/message/message.h"

enum {
    HEAD_BYTES_MAX = 1 << 20,  /* The sections before the body. */
    PREVIEW_BYTES = 4096 + 64, /* Of the body, kept with the head for display and search. */
};

/* Embedded in its owner. Zeroed means that no message has begun. */
typedef struct {
    bool keeps_whole; /* Set by an owner that reads the body itself. */
    uint64_t size;    /* So far. */
    Message *partial;
    struct LargeAssembly *large;
} Assembly;

void assembly_add(Assembly *assembly, Broker *broker, Bytes more);
/* Adds the last bytes, and returns the scanned message. If they make no valid message, it sets
 * `error` and returns one whose body holds them. */
Message *assembly_finish(Assembly *assembly, Broker *broker, Bytes last, GError **error);
void assembly_clear(Assembly *assembly, Broker *broker);

/* A new reference to a message like `whole` that is spooled, if it is large. */
Message *assembly_spool(Broker *broker, Message *whole);

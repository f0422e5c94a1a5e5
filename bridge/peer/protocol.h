/* bridge/peer/protocol.h: the names and encodings of docs/link-protocol.md. */
#pragma once
#include "bridge/amqp/link.h"
#include "busmodel/foreign/forward.h"
#include "busmodel/foreign/high_water_marks.h"

enum { PROTOCOL_VERSION = 1, CONTROL_MESSAGE_BYTES = 8 << 20 };

#define KEY_PROTOCOL "busbridge-protocol"
#define KEY_BUS "busbridge-bus"
#define KEY_INCARNATION "busbridge-run"
#define KEY_MARKS "busbridge-marks"
#define KEY_TAKEN "busbridge-taken"
#define KEY_CLOSED "busbridge-closed"
#define KEY_STAMPS "busbridge-stamps"
#define KEY_REMOTE "busbridge-remote"
#define KEY_LOCAL "busbridge-local"
#define KEY_CHANGES "busbridge-changes"
#define KEY_UNSUBSCRIBE "busbridge-unsubscribe"
#define KEY_ENGINE "busbridge-engine"
#define KEY_CLUSTERED "busbridge-clustered"
#define KEY_REPORT_IDS "busbridge-report-ids"
#define KEY_REQUEUE "busbridge-requeue"
#define KEY_CLIENT_ID "busbridge-client-id"
#define KEY_SUBSCRIPTION "busbridge-subscription"

#define ANNOTATION_SEEN "x-opt-busbridge-seen"
#define ANNOTATION_ID "x-opt-busbridge-id"
#define ANNOTATION_BATCH "x-opt-busbridge-batch"
#define ANNOTATION_TO "x-opt-busbridge-to"

#define NODE_CONTROL "$busbridge/control"

/* Each adds a pair to the properties of a link or connection. */
void property_put_text(WireMap *properties, const char *key, const char *text);
void property_put_count(WireMap *properties, const char *key, uint64_t count);
void property_put_marks(WireMap *properties, const HighWaterMark marks[PRIORITY_LEVELS]);

/* These read the properties of an open or attach. The text is UTF-8; NULL if it is absent. */
char *property_text(const WireValue *properties, const char *key);
bool property_count(const WireValue *properties, const char *key, uint64_t *count);
bool property_marks(const WireValue *properties, HighWaterMark marks[PRIORITY_LEVELS]);

/* A delivery annotation, likewise. */
char *annotation_text(const Message *message, const char *key);

/* Appends the delivery annotations that carry the message's envelope, if it needs any. */
void envelope_annotations_put(const Message *message, GByteArray *out);
void envelope_annotations_take(Message *message);

bool tag_read(Delivery *delivery, uint64_t *id, int *level);

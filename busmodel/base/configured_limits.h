/* busmodel/base/configured_limits.h: what `limits:` and `history:` set in the configuration. */
#pragma once
#include <stdint.h>

typedef struct {
    int64_t message_size;    /* Bytes. */
    int64_t frame_size;      /* Bytes. */
    int64_t nesting;         /* Levels of AMQP lists, maps and descriptors. */
    int64_t name_length;     /* Bytes in an address, a link name or a client id. */
    int64_t selector_length; /* Bytes. */
    int64_t connections;     /* In the process. */
    int64_t links;           /* On one connection. */
    int64_t subscriptions;   /* In the process; also bounds temporaries and transmission queues. */
    int64_t unsettled;       /* Deliveries that one consumer may hold. */
    int64_t transaction_messages; /* Sends and acknowledgements in one transaction. */
    int64_t transaction_size;     /* Bytes sent in the open transactions of one connection. */
    int64_t transaction_seconds;  /* From a transaction's first work to its end. */
    int64_t handshake_seconds;    /* From connecting to the AMQP open. */
    int64_t idle_seconds;         /* Silence after which a peer counts as gone. */
    int64_t buffer_memory;        /* Bytes of messages arriving or awaiting their commit. */
    int64_t cache_memory;         /* Bytes of waiting messages kept in memory. */
    int64_t total_memory;         /* Bytes of messages and indexes at which producers wait. */
    int64_t free_disk;            /* Bytes left at which producers wait. */
    int64_t hops;                 /* Links that one message may cross. */
} Limits;

#define LIMITS_DEFAULT                                                                             \
    ((Limits){.message_size = 100 << 20,                                                           \
              .frame_size = 64 << 10,                                                              \
              .nesting = 32,                                                                       \
              .name_length = 1024,                                                                 \
              .selector_length = 8192,                                                             \
              .connections = 16384,                                                                \
              .links = 4096,                                                                       \
              .subscriptions = 250000,                                                             \
              .unsettled = 65536,                                                                  \
              .transaction_messages = 100000,                                                      \
              .transaction_size = 128 << 20,                                                       \
              .transaction_seconds = 300,                                                          \
              .handshake_seconds = 10,                                                             \
              .idle_seconds = 60,                                                                  \
              .buffer_memory = 16 << 20,                                                           \
              .cache_memory = 16 << 20,                                                            \
              .total_memory = INT64_C(2) << 30,                                                    \
              .free_disk = 256 << 20,                                                              \
              .hops = 16})

enum { HISTORY_PROPERTIES_MAX = 16 };

typedef struct {
    int64_t keep_days; /* 0 turns history off. */
    int64_t max_size;  /* Bytes. */
    char **properties; /* Names of application properties to record; may be NULL. */
} HistorySettings;

#define HISTORY_DEFAULT ((HistorySettings){.keep_days = 7, .max_size = INT64_C(1) << 30})

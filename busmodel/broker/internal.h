/* busmodel/broker/internal.h: what the model's files ask of each other. Not for the layers above.
 */
#pragma once
#include "busmodel/foreign/forward.h"
#include "busmodel/queue/consumer.h"

/* records.c */
uint64_t broker_take_id(Broker *broker);
/* The key of a record about something that a bus names. */
char *bus_record_key(const Bus *bus, const char *name);

/* apply.c */
#define RECORD_DEFINITION "definition"
/* broker_apply, without writing the definitions. */
void broker_build(Broker *broker, Topology *topology);
void broker_release_orphans(Broker *broker);

/* journal.c: gives an entry its id on each queue, and writes the batch. */
Segment *segment_add_message(Queue *const *queues, size_t count, Message *message);
uint64_t segment_add_ref(Queue *queue, const Segment *segment, const Entry *entry,
                         const Message *message);
uint64_t segment_memory_id(Queue *queue, uint8_t priority);

/* broker.c: bytes of messages in memory, less those on their way to the store. */
size_t broker_cached_bytes(const Broker *broker);

/* queue.c */
QueueTail *queue_tail(Queue *queue, int priority);
/* Appends, and starts its timers. */
Entry *queue_append(Queue *queue, Entry *entry, int64_t deliver_at);
void queue_evict_consumers(Queue *queue, BusError code, const char *reason);
void queue_set_policy(Queue *queue, Policy policy);

/* pager.c */
void pager_free(Pager *pager);

/* dispatch.c */
void dispatch_wake(Queue *queue);
/* Makes an entry ready again, in its place. */
void dispatch_return(Queue *queue, Entry *entry);
void dispatch_run(Queue *queue);

/* consumer.c */
void consumer_refresh(Consumer *consumer);

/* timers.c */
void delay_add(Queue *queue, const Entry *entry, int64_t deliver_at);
void queue_expire(Queue *queue, Entry *entry, const Message *message);

/* subscription.c */
#define RECORD_SUBSCRIPTION "subscription"
bool subscription_restore(Broker *broker, json_t *record);
void subscriptions_sweep(Broker *broker);

/* forward.c */
#define RECORD_XMITQ "lane"
#define RECORD_STOPPED_LINK "stopped-link"
bool xmitq_restore(Broker *broker, json_t *record);

/* mover.c */
void forwarder_start(TransmissionQueue *xmitq);
void forwarders_stop(Broker *broker);
void forwarders_start(Broker *broker);
void forwarders_retry(Broker *broker);
void forwarders_sweep(Broker *broker);

/* transaction.c */
void transactions_sweep(Broker *broker);

/* Writes or deletes the record of what owns `queue`, under the queue's id. Takes `value`. */
void queue_put_record(const Queue *queue, const char *kind, json_t *value);

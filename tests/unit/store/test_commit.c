/* What a batch does to the store. */
#include "fixture.h"
#include "store/database/checksum.h"
#include "store/open.h"
#include "store/rows.h"
#include "store/segments.h"

TestSuite(commit, .init = fixture_start, .fini = fixture_end);

static Database *open_reader(void)
{
    Database *reader;
    MUST(reader = database_open(&options, DATABASE_READER, &error));
    return reader;
}

enum { SEGMENTS = 150, QUEUES = 4 };

typedef struct {
    uint64_t slots[SEGMENTS][QUEUES];
    uint32_t failures[SEGMENTS * SEGMENT_SLOTS][QUEUES];
} Model;

static uint64_t random_slots(GRand *random)
{
    uint64_t slots = (uint64_t)g_rand_int(random) << 32 | g_rand_int(random);
    return g_rand_boolean(random) ? slots : slots & UINT64_C(0x8000000000000003);
}

static void add_random_segment(Batch *batch, Model *model, uint64_t segment, GRand *random)
{
    uint64_t stored = random_slots(random) | 1;
    add_segment(batch, segment, stored, 20, 0);
    g_array_set_size(batch->refs, batch->refs->len - 1);
    for (uint64_t queue = 0; queue < QUEUES; queue++) {
        model->slots[segment][queue] = g_rand_boolean(random) ? stored & random_slots(random) : 0;
        add_ref(batch, segment, model->slots[segment][queue], queue);
    }
}

static void change_random_ref(Batch *batch, Model *model, uint64_t segment, GRand *random)
{
    uint64_t queue = (uint64_t)g_rand_int_range(random, 0, QUEUES);
    uint64_t chosen = g_rand_boolean(random) ? UINT64_MAX : random_slots(random);
    bool fails = g_rand_int_range(random, 0, 4) == 0;
    for (unsigned slot = 0; slot < SEGMENT_SLOTS; slot++) {
        uint64_t entry = ENTRY_ID(segment, slot);
        uint32_t *failures = &model->failures[entry][queue];
        if (!((model->slots[segment][queue] & chosen) >> slot & 1))
            continue;
        if (fails) {
            add_change(batch->failures, entry, queue, ++*failures);
        } else {
            add_change(batch->removals, entry, queue, *failures);
            model->slots[segment][queue] &= ~(UINT64_C(1) << slot);
            *failures = 0;
        }
    }
}

static void drop_queue(Batch *batch, Model *model, uint64_t queue)
{
    for (uint64_t entry = 0; entry < ENTRY_ID(SEGMENTS, 0); entry++) {
        uint64_t *slots = &model->slots[ENTRY_SEGMENT(entry)][queue], bit = UINT64_C(1)
                                                                            << ENTRY_SLOT(entry);
        if (*slots & bit)
            add_change(batch->removals, entry, queue, model->failures[entry][queue]);
        *slots &= ~bit;
        model->failures[entry][queue] = 0;
    }
}

static bool note_ref(void *model, const SegmentRef *ref, GError **error)
{
    cr_assert_neq(ref->slots, 0);
    ((Model *)model)->slots[ref->segment][ref->queue] = ref->slots;
    return true;
}

static void note_failures(void *model, const EntryChange *change)
{
    ((Model *)model)->failures[change->entry][change->queue] = change->failures;
}

Test(commit, random_batches_leave_what_a_plain_model_says)
{
    g_autoptr(Store) store = own(&options);
    g_autoptr(Database) reader = open_reader();
    g_autoptr(GRand) random = g_rand_new_with_seed(7);
    g_autofree Model *model = g_new0(Model, 1);

    for (int made = 0; made < SEGMENTS;) {
        Batch *batch = batch_new(1);
        for (int i = 0; i < 5; i++)
            add_random_segment(batch, model, (uint64_t)made++, random);
        for (int i = 0; i < 40; i++)
            change_random_ref(batch, model, (uint64_t)g_rand_int_range(random, 0, made), random);
        while (g_rand_int_range(random, 0, 4) == 0)
            drop_queue(batch, model, (uint64_t)g_rand_int_range(random, 0, QUEUES));
        commit(store, batch);

        g_autofree Model *stored = g_new0(Model, 1);
        MUST(rows_each_ref(reader, note_ref, stored, &error));
        MUST(rows_each_failures(reader, note_failures, stored, &error));
        cr_assert(memcmp(stored, model, sizeof *model) == 0, "after %d segments", made);
        checked(&options); /* Every held body is there, and no other. */
    }
}

Test(commit, bodies_of_any_size_come_back_from_their_slots)
{
    enum { PART = 256 << 10 };
    g_autoptr(GArray) sizes = g_array_new(false, false, sizeof(size_t));
    g_array_append_vals(sizes, (size_t[]){0, 1, 8192, PART / 2, 2 * PART - 8, 3000000}, 6);
    for (size_t size = PART - 52; size < PART - 40; size++)
        g_array_append_val(sizes, size);
    g_autoptr(Store) store = own(&options);
    g_autoptr(Database) reader = open_reader();

    for (guint i = 0; i < sizes->len; i++) {
        size_t size = g_array_index(sizes, size_t, i);
        uint64_t segment = (UINT64_C(1) << 50) + i, slots = UINT64_C(1) << 63 | 4;
        Batch *batch = batch_new(i);
        add_segment(batch, segment, slots, size, 1);
        commit(store, batch);

        Message *messages[SEGMENT_SLOTS];
        MUST(segments_get(reader, segment, messages, NULL, &error));
        for (unsigned slot = 0; slot < SEGMENT_SLOTS; slot++)
            cr_assert(slots >> slot & 1 ? is_sample(messages[slot], ENTRY_ID(segment, slot), size)
                                        : messages[slot] == NULL,
                      "size %zu, slot %u", size, slot);
        segments_unref(messages);
    }
}

static bool keep_ref(void *copy, const SegmentRef *ref, GError **error)
{
    *(SegmentRef *)copy = *ref;
    cr_assert(bytes_equal((Bytes){ref->summary->data, ref->summary->len},
                          (Bytes){(const uint8_t *)"a\0b", 3}));
    return true;
}

Test(commit, a_segment_ref_keeps_its_details_as_slots_leave)
{
    g_autoptr(Store) store = own(&options);
    Batch *batch = batch_new(1);
    add_segment(batch, 5, 7, 10, 9);
    SegmentRef *ref = &g_array_index(batch->refs, SegmentRef, 0);
    ref->arrived = UINT32_MAX;
    ref->priority = 9;
    ref->summary = g_byte_array_append(g_byte_array_new(), (const uint8_t *)"a\0b", 3);
    add_change(batch->removals, ENTRY_ID(5, 1), 9, 0);
    commit(store, batch);

    g_autoptr(Database) reader = open_reader();
    SegmentRef got = {0};
    MUST(rows_each_ref(reader, keep_ref, &got, &error));
    cr_assert(got.segment == 5 && got.queue == 9 && got.slots == 5);
    cr_assert(got.arrived == UINT32_MAX && got.priority == 9);
}

static bool keep_record(void *found, const char *kind, const char *key, Bytes json, GError **error)
{
    g_hash_table_insert(found, g_strconcat(kind, "|", key, NULL), bytes_dup_text(json));
    return true;
}

Test(commit, records_keep_any_key_and_can_be_replaced_and_deleted)
{
    g_autofree char *long_key = g_strnfill(20000, 'k');
    const char *keys[] = {"", "'; DROP TABLE records; --", "$1 BIGINT", "\xff\\x00\n", long_key};
    g_autoptr(Store) store = own(&options);
    Batch *batch = batch_new(1);
    for (size_t i = 0; i < G_N_ELEMENTS(keys); i++)
        add_record(batch, "kind", keys[i], "old");
    add_record(batch, "kin", "d", "gone");
    commit(store, batch);
    batch = batch_new(2);
    for (size_t i = 0; i < G_N_ELEMENTS(keys); i++)
        add_record(batch, "kind", keys[i], "new");
    add_record(batch, "kin", "d", NULL);
    add_record(batch, "never", "there", NULL);
    commit(store, batch);

    g_autoptr(Database) reader = open_reader();
    g_autoptr(GHashTable) found = name_table_new(g_free, g_free);
    MUST(rows_each_record(reader, keep_record, found, &error));
    cr_assert_eq(g_hash_table_size(found), G_N_ELEMENTS(keys));
    for (size_t i = 0; i < G_N_ELEMENTS(keys); i++) {
        g_autofree char *name = g_strconcat("kind|", keys[i], NULL);
        cr_assert_str_eq(g_hash_table_lookup(found, name), "\"new\"");
    }
}

Test(commit, closing_waits_for_the_batch_that_is_out)
{
    Store *store = own(&options);
    commit(store, batch_new(1));
    cr_assert_eq(store_status(store).commits, 1);
    Batch *batch = batch_new(2);
    add_segment(batch, 1, 3, 10, 1);
    store_submit(store, batch);
    store_close(store);
    cr_assert_eq(checked(&options).messages, 2);
}

Test(checksum, notices_every_flipped_bit_and_never_changes)
{
    uint8_t data[77] = {1, 2, 3};
    Bytes bytes = {data, sizeof data};
    uint64_t sum = checksum_bytes(1, bytes);
    cr_assert(checksum_matches(UINT64_C(0xc752fca8970138af), 1, bytes), "format 1 depends on it");
    cr_assert_eq(checksum_bytes(0, (Bytes){0}), UINT64_C(0x2d06800538d394c2), "as XXH3 specifies");
    cr_assert_eq(checksum_pieces(1, (Bytes[]){{data, 7}, {data + 7, 70}}, 2), sum);
    cr_assert_neq(checksum_bytes(2, bytes), sum);
    cr_assert_neq(checksum_bytes(1, (Bytes){data, sizeof data - 1}), sum);
    for (size_t bit = 0; bit < 8 * sizeof data; bit++) {
        data[bit / 8] ^= 1 << bit % 8;
        cr_assert_neq(checksum_bytes(1, bytes), sum);
        data[bit / 8] ^= 1 << bit % 8;
    }
}

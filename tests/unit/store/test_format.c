/* Ownership, format numbers, migrations and damage, on either database. */
#include "fixture.h"
#include "store/database/schema.h"
#include "store/open.h"
#include "store/segments.h"

TestSuite(format, .init = fixture_start, .fini = fixture_end);

Test(format, a_store_has_one_owner_at_a_time)
{
    Store *first = own(&options);
    g_autoptr(GError) error = NULL;
    cr_assert_null(try_own(&options, &error));
    if (options.url)
        cr_assert_null(error, "a second process is a standby");
    else
        cr_assert(g_error_matches(error, BUS_ERROR, BUS_ERROR_IN_USE));
    store_close(first);
    store_close(own(&options));
}

/* Today's migrations, and one more. */
static bool upgrade_with(Database *database, const SchemaStep *next, GError **error)
{
    const SchemaStep *migrations[16];
    memcpy(migrations, store_schema.migrations, (size_t)store_schema.format * sizeof(SchemaStep *));
    migrations[store_schema.format] = next;
    return schema_upgrade(database, &(Schema){migrations, store_schema.format + 1}, error);
}

Test(format, a_migration_runs_once_and_its_result_is_refused_by_this_release)
{
    static const SchemaStep next[] = {
        {.sql = "ALTER TABLE holds ADD COLUMN weight BIGINT NOT NULL DEFAULT 0"},
        {.sql = "UPDATE holds SET weight = weight + segment"},
        {.sql = "this is not SQL", .only = "some other database"},
        {0},
    };
    fill_store(&options, 3, 10);
    Database *database = own_database();
    MUST(upgrade_with(database, next, &error));
    MUST(upgrade_with(database, next, &error));
    int64_t weight = 0;
    MUST(database_numbers(database, "SELECT CAST(sum(weight) AS BIGINT) FROM holds", NO_VALUES,
                          &weight, &error));
    cr_assert_eq(weight, 1 + 2 + 3);
    database_close(database);

    MUST_FAIL(try_own(&options, &error), "newer release");
    MUST_FAIL(store_check(&options, &(StoreContents){0}, &error), "newer release");
}

Test(format, a_migration_that_fails_changes_nothing)
{
    static const SchemaStep next[] = {{.sql = "DELETE FROM holds"}, {.sql = "DROP TABLE nil"}, {0}};
    fill_store(&options, 3, 10);
    Database *database = own_database();
    MUST_FAIL(upgrade_with(database, next, &error), "nil");
    database_close(database);
    cr_assert_eq(checked(&options).messages, 12);
}

Test(format, check_finds_each_kind_of_damage)
{
    static const struct {
        const char *sql, *words;
    } rows[] = {
        {"UPDATE records SET json = kind", "a record fails"},
        {"UPDATE holds SET slots = 7", "index fails"},
        {"UPDATE holds SET queue = 2", "index fails"},
        {"UPDATE holds SET priority = 1", "index fails"},
        {"UPDATE parts SET bytes = substr(bytes, 2) WHERE id = 8192", "segment 2 fails"},
        {"DELETE FROM parts WHERE id >= 8192", "segment 2 is missing"},
        {"DELETE FROM holds WHERE segment = 1", "belong to no queue"},
    };
    StoreContents contents;
    fill_store(&options, 2, 1500);
    MUST(store_backup(&options, scratch_path("sound"), &contents, &error));
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        tamper(rows[i].sql);
        MUST_FAIL(store_check(&options, &contents, &error), rows[i].words);
        MUST_FAIL(store_backup(&options, scratch_path("bad"), &contents, &error), "is damaged");
        cr_assert_not(g_file_test(scratch_path("bad"), G_FILE_TEST_EXISTS));
        MUST(store_restore(&options, scratch_path("sound"), true, &contents, &error));
    }
    cr_assert_eq(checked(&options).messages, 8);
}

Test(format, a_damaged_body_is_never_handed_out_and_spares_its_neighbours)
{
    fill_store(&options, 2, 100);
    tamper("UPDATE parts SET checksum = 0 WHERE id = 4096");
    g_autoptr(Database) pager = NULL;
    Message *messages[SEGMENT_SLOTS];
    MUST(pager = database_open(&options, DATABASE_PAGER, &error));
    MUST_FAIL(segments_get(pager, 1, messages, NULL, &error), "is damaged");
    cr_assert_null(messages[0]);
    MUST(segments_get(pager, 2, messages, NULL, &error));
    cr_assert(is_sample(messages[3], ENTRY_ID(2, 3), 100));
    segments_unref(messages);
}

Test(format, a_bad_url_is_refused_without_being_repeated)
{
    static const char *const urls[] = {
        "postgresql://me:s3cret@127.0.0.1:1/db", "postgresql://127.0.0.1:1/db?password=s3cret",
        "postgresql://me:s3cret@[::1/db", "host=127.0.0.1 port=1 password=s3cret"};
    for (size_t i = 0; i < G_N_ELEMENTS(urls); i++) {
        g_autoptr(GError) error = NULL;
        cr_assert_null(store_open(&(StoreOptions){.url = urls[i]}, &error));
        cr_assert_eq(error->code, BUS_ERROR_INVALID);
        cr_assert_null(strstr(error->message, "s3cret"), "%s", error->message);
    }
}

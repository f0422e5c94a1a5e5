/* Converting a spooled body, for a sender that asks until it is done. */
#include "busmodel/paging/assembly.h"
#include "busmodel/paging/budget.h"
#include "busmodel/paging/conversion.h"
#include "delivery_fixture.h"

enum { CHUNKS = 4 };

TestSuite(conversion, .fini = stop_bus);

static Message *large_text(void)
{
    start_bus(NULL);
    g_autoptr(Message) whole = numbered(1, (size_t)CHUNKS * LARGE_MESSAGE, NULL);
    return assembly_spool(test_bus->broker, whole);
}

static bool is_converted(Message *sent)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(Message) result = conversions_get(broker_conversions(test_bus->broker), sent, sent,
                                                "UTF-16BE", false, &error);
    cr_assert(result != NULL || error->code == BUS_ERROR_PENDING);
    cr_assert(result == NULL || message_size(result) > (uint64_t)2 * CHUNKS * LARGE_MESSAGE);
    return result != NULL;
}

Test(conversion, takes_one_chunk_in_each_pass_of_the_loop)
{
    g_autoptr(Message) sent = large_text();
    unsigned passes = 0;
    for (; !is_converted(sent); passes++)
        cr_assert_eq(broker_work(test_bus->broker), 0);
    cr_expect_eq(passes, sent->body->chunks);
}

Test(conversion, is_kept_for_as_long_as_the_message_is_and_little_longer)
{
    Message *sent = large_text();
    while (!is_converted(sent))
        broker_work(test_bus->broker);
    for (int second = 0; second < 10; second++)
        pass_time(1000);
    cr_expect(is_converted(sent));
    message_unref(sent);
    for (int second = 0; second < 10; second++)
        pass_time(1000);
    cr_expect_eq(message_memory(), 0);
}

import static org.junit.Assert.assertNotNull;
import static org.junit.Assert.assertTrue;

import java.util.concurrent.BlockingQueue;
import java.util.concurrent.TimeUnit;

/** One run of one case. */
abstract class Scenario implements AutoCloseable {
    /** Milliseconds. It bounds hangs; no case asserts on speed. */
    static final long PATIENCE = Long.getLong("patience", 30_000);

    /** What MQ Light and JMS clients exchange, as in mqlight/steps.js. */
    static final String SAMPLE_TOPIC = "/gr\u00f6\u00dfe 50%/a:b";

    static final String SAMPLE_TEXT = "h\u00e9llo \u20ac";
    static final String SAMPLE_JSON = "{\"price\":12}";
    static final byte[] SAMPLE_BYTES = {0, 1, -1};

    /** Names this case's queue, topics and clients. */
    String name;

    void prepare() throws Exception {}

    @Override
    public abstract void close();

    static <T> T next(BlockingQueue<T> events) throws InterruptedException {
        T event = events.poll(PATIENCE, TimeUnit.MILLISECONDS);
        assertNotNull("nothing arrived", event);
        return event;
    }

    /** Asks the driver until it gives this answer. */
    static void awaitAnswer(int wanted, String... question) throws Exception {
        long deadline = System.currentTimeMillis() + PATIENCE;
        for (String answer; !(answer = CaseRunner.ask(question)).equals("" + wanted); ) {
            assertTrue(
                    String.join(" ", question) + " stays " + answer,
                    System.currentTimeMillis() < deadline);
            Thread.sleep(50);
        }
    }
}

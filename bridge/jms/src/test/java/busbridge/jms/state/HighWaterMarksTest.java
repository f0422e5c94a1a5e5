package busbridge.jms.state;

import static org.junit.jupiter.api.Assertions.assertEquals;

import static java.util.Collections.emptyMap;
import static java.util.Collections.singletonMap;

import org.junit.jupiter.api.Test;

import java.util.LinkedHashMap;
import java.util.Map;

class HighWaterMarksTest {
    private static final HighWaterMarks NONE = new HighWaterMarks(emptyMap());

    @Test
    void movesOnlyThePrioritiesThatWereUsed() {
        HighWaterMarks first =
                NONE.after("Q", "a", singletonMap((byte) 4, 7L))
                        .after("Q", "a", singletonMap((byte) 9, 3L));
        HighWaterMarks second = first.after("Q", "b", singletonMap((byte) 4, 8L));
        assertEquals("[[4, b, 8], [9, a, 3]]", second.of("Q").toString());
        assertEquals("[[4, a, 7], [9, a, 3]]", first.of("Q").toString());
        assertEquals("[]", second.without("Q").of("Q").toString());
    }

    @Test
    void dropsTheLeastRecentlyUsedAddress() {
        Map<Byte, Long> ids = singletonMap((byte) 4, 1L);
        Map<String, Object> full = new LinkedHashMap<>();
        for (int i = 0; i < 10_000; i++) {
            full.put("Q" + i, NONE.after("Q", "a", ids).of("Q"));
        }
        HighWaterMarks marks =
                new HighWaterMarks(full).after("Q0", "a", ids).after("New", "a", ids);
        assertEquals(1, marks.of("Q0").size());
        assertEquals(0, marks.of("Q1").size());
        assertEquals(1, marks.of("Q2").size());
    }
}

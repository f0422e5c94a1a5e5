package busbridge.client;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;

import org.junit.jupiter.api.Test;

class BranchIdTest {
    @Test
    void textKeepsEveryByte() {
        BranchId id = BranchId.parse("-7:00807fff:");
        assertEquals(-7, id.getFormatId());
        assertArrayEquals(new byte[] {0, -128, 127, -1}, id.getGlobalTransactionId());
        assertArrayEquals(new byte[0], id.getBranchQualifier());
        assertEquals("-7:00807fff:", id.toString());
    }
}

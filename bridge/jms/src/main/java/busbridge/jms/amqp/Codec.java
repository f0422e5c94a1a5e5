package busbridge.jms.amqp;

import org.apache.qpid.proton.amqp.Binary;
import org.apache.qpid.proton.codec.AMQPDefinedTypes;
import org.apache.qpid.proton.codec.DecoderImpl;
import org.apache.qpid.proton.codec.EncoderImpl;

import java.nio.BufferOverflowException;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;

/**
 * AMQP values to and from bytes, for one thread. Proton's own message class will not do, because it
 * keeps only one of several body sections.
 */
public final class Codec {
    private static final int KEPT_BYTES = 64 << 10;

    private final DecoderImpl decoder = new DecoderImpl();
    private final EncoderImpl encoder = new EncoderImpl(decoder);
    private final byte[] kept = new byte[KEPT_BYTES];

    public Codec() {
        AMQPDefinedTypes.registerAllTypes(decoder, encoder);
    }

    public List<Object> decode(byte[] bytes) {
        ByteBuffer buffer = ByteBuffer.wrap(bytes);
        decoder.setByteBuffer(buffer);
        List<Object> values = new ArrayList<>();
        while (buffer.hasRemaining()) {
            values.add(decoder.readObject());
        }
        return values;
    }

    public byte[] encode(List<?> values) {
        for (byte[] space = kept; ; space = new byte[Math.multiplyExact(space.length, 2)]) {
            ByteBuffer buffer = ByteBuffer.wrap(space);
            encoder.setByteBuffer(buffer);
            try {
                values.forEach(encoder::writeObject);
                return Arrays.copyOf(space, buffer.position());
            } catch (BufferOverflowException | IndexOutOfBoundsException tooSmall) {
                continue;
            }
        }
    }

    public static byte[] bytes(Binary binary) {
        int start = binary.getArrayOffset();
        return Arrays.copyOfRange(binary.getArray(), start, start + binary.getLength());
    }
}

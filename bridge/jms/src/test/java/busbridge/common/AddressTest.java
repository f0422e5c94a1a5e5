package busbridge.common;

import static org.junit.jupiter.api.Assertions.assertEquals;

import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.Objects;
import java.util.stream.Stream;

class AddressTest {
    static Stream<String> sharedCases() throws IOException {
        return Files.readAllLines(Paths.get("../../tests/unit/address_cases.tsv")).stream()
                .filter(line -> !line.startsWith("#"));
    }

    @ParameterizedTest
    @MethodSource("sharedCases")
    void readsAddressesAsTheBridgeDoes(String row) {
        String text = row.split("\t")[0];
        Address address = Address.parse(text, false);
        assertEquals(
                row,
                String.join(
                        "\t",
                        text,
                        address.isTopic ? "topic" : "queue",
                        address.name,
                        Objects.toString(address.bus, ""),
                        Objects.toString(address.topicSpace, ""),
                        address.toString()));
    }
}

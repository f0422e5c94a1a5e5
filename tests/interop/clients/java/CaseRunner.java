import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintWriter;
import java.io.StringWriter;
import java.lang.reflect.Method;
import java.lang.reflect.Modifier;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.Set;
import java.util.TreeSet;

/** The client's end of client_driver.py. */
public final class CaseRunner {
    private static final BufferedReader INPUT =
            new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));

    private CaseRunner() {}

    static String ask(String... question) throws IOException {
        System.out.println("ask\t" + String.join("\t", question));
        return INPUT.readLine();
    }

    /** Fails unless the driver, which reads the source, has found every case of the class. */
    private static void checkFound(String className, String found) throws Exception {
        Set<String> missed = new TreeSet<>();
        for (Method method : Class.forName(className).getDeclaredMethods()) {
            if (Modifier.isPublic(method.getModifiers()) && !method.isSynthetic()) {
                missed.add(method.getName());
            }
        }
        missed.removeAll(Arrays.asList(found.split(",")));
        if (!missed.isEmpty()) {
            throw new IllegalStateException("never run: " + missed);
        }
    }

    private static void run(String className, String method, String name) throws Exception {
        if (method.equals("*")) {
            checkFound(className, name);
            return;
        }
        try (Scenario scenario =
                (Scenario) Class.forName(className).getConstructor().newInstance()) {
            scenario.name = name;
            scenario.prepare();
            scenario.getClass().getMethod(method).invoke(scenario);
        }
    }

    public static void main(String[] arguments) throws IOException {
        for (String line; (line = INPUT.readLine()) != null; ) {
            String[] words = line.split("[.\t]", 3);
            try {
                run(words[0], words[1], words[2]);
                System.out.println("passed");
            } catch (Exception failure) {
                StringWriter trace = new StringWriter();
                failure.printStackTrace(new PrintWriter(trace));
                System.out.println("failed\t" + trace.toString().replaceAll("\n\t?", "\t"));
            }
        }
    }
}

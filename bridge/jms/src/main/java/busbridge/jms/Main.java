package busbridge.jms;

import busbridge.jms.settings.Settings;

import java.io.IOException;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.file.DirectoryStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.Paths;
import java.util.ArrayList;
import java.util.List;

/** Runs the connector as a program. */
public final class Main {
    private static final String LOG_FORMAT = "java.util.logging.SimpleFormatter.format";

    private Main() {}

    public static void main(String[] arguments) throws Exception {
        if (arguments.length != 1 || arguments[0].startsWith("-")) {
            exit("usage: java -jar busbridge-connector.jar SETTINGS-FILE");
        }
        System.getProperties().putIfAbsent(LOG_FORMAT, "%1$tFT%1$tT.%1$tL%1$tz %4$s %5$s%6$s%n");
        Path file = Paths.get(arguments[0]);
        ClassLoader loader = null;
        try {
            loader = withProvider(new Settings(file).providerClasspath);
            loader.loadClass("javax.jms.Connection"); // The jakarta build renames this too.
        } catch (IOException failure) {
            exit(failure.getMessage());
        } catch (ClassNotFoundException failure) {
            exit(
                    file
                            + ": error: provider_classpath lacks "
                            + failure.getMessage()
                            + "\n  hint: the javax and jakarta builds each need their own JMS API");
        }

        Thread.currentThread().setContextClassLoader(loader);
        Object connector =
                loader.loadClass("busbridge.jms.Connector")
                        .getConstructor(Path.class)
                        .newInstance(file);
        Runtime.getRuntime().addShutdownHook(new Thread(() -> close((AutoCloseable) connector)));
        ((Runnable) connector).run();
    }

    /** The JMS API comes with the provider, so the connector is loaded again beside its jars. */
    private static ClassLoader withProvider(List<Path> classpath) throws IOException {
        List<URL> urls = new ArrayList<>();
        urls.add(Main.class.getProtectionDomain().getCodeSource().getLocation());
        for (Path entry : classpath) {
            urls.add(entry.toUri().toURL());
            if (Files.isDirectory(entry)) {
                try (DirectoryStream<Path> jars = Files.newDirectoryStream(entry, "*.jar")) {
                    for (Path jar : jars) {
                        urls.add(jar.toUri().toURL());
                    }
                }
            }
        }
        return new URLClassLoader(
                urls.toArray(new URL[0]), Main.class.getClassLoader().getParent());
    }

    private static void close(AutoCloseable connector) {
        try {
            connector.close();
        } catch (Exception failure) {
            System.err.println(failure);
        }
    }

    private static void exit(String message) {
        System.err.println(message);
        System.exit(2);
    }
}

package busbridge.common;

/** Threads that never keep a JVM alive. */
public final class Threads {
    private Threads() {}

    public static Thread start(String job, Runnable work) {
        Thread thread = new Thread(work, "busbridge-" + job);
        thread.setDaemon(true);
        thread.start();
        return thread;
    }
}

// Compiled code that is patched while threads run it, null checks by signal, and a stack overflow.
import java.util.Arrays;
import java.util.HashMap;

public class Workers {
    static int parity(Object object) {
        try {
            return object.hashCode() & 1;
        } catch (NullPointerException exception) {
            return 7;
        }
    }

    static int descend(int depth) {
        return descend(depth + 1) + 1;
    }

    public static void main(String[] arguments) throws InterruptedException {
        Thread[] threads = new Thread[3];
        long[] sums = new long[threads.length];
        for (int id = 0; id < threads.length; id++) {
            int own = id;
            threads[id] = new Thread(() -> {
                HashMap<Integer, Integer> map = new HashMap<>();
                for (int i = 0; i < 60_000; i++) {
                    map.put(i % 5000, i);
                    sums[own] += parity(i % 20_000 == 19_999 ? null : Integer.toString(i));
                }
            });
            threads[id].start();
        }
        for (Thread thread : threads)
            thread.join();
        System.gc();
        try {
            descend(0);
        } catch (StackOverflowError error) {
            System.out.println(Arrays.toString(sums));
        }
    }
}

/** Compiled code that meets null checks and stack overflow, which are signals, and stops for collections. */
public class Safepoints {
    static int length(int[] cells) {
        return cells.length;
    }

    static int descend(int depth) {
        return descend(depth + 1) + 1;
    }

    public static void main(String[] arguments) throws InterruptedException {
        Thread collector = new Thread(System::gc);
        long total = 0;
        for (int i = 0; i < 1000000; i++) {
            if (i == 500000) collector.start();
            try {
                total += length(i % 100000 == 99999 ? null : new int[i % 16]);
            } catch (NullPointerException expected) {
                total += 1000;
            }
        }
        collector.join();
        try {
            descend(0);
        } catch (StackOverflowError expected) {
            System.out.println(total);
        }
    }
}

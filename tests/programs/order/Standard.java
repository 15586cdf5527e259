// The JVM's primitives. Two threads update neighbouring words of a file, in turns or else all at once.
import java.nio.LongBuffer;
import java.nio.channels.FileChannel;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.util.concurrent.*;
import java.util.concurrent.locks.ReentrantLock;

class Standard {
    static final int TURNS = 6, UPDATES = 5000;
    static final Object monitor = new Object();
    static final ReentrantLock lock = new ReentrantLock();
    static final CyclicBarrier barrier = new CyclicBarrier(2);
    static final Semaphore[] semaphores = {new Semaphore(1), new Semaphore(0)};
    static final SynchronousQueue<Integer> queue = new SynchronousQueue<>();
    static volatile int flag;
    static int turn;

    static LongBuffer map(String name) throws Exception {
        var options = new StandardOpenOption[] {
            StandardOpenOption.CREATE, StandardOpenOption.READ, StandardOpenOption.WRITE};
        return FileChannel.open(Path.of(name), options).map(FileChannel.MapMode.READ_WRITE, 0, 4096).asLongBuffer();
    }

    static void update(LongBuffer words, int line, int me) {
        for (int i = 0; i < UPDATES; i++) words.put(8 * line + me, i);
    }

    static Object work(int me, LongBuffer apart, LongBuffer together) throws Exception {
        for (int i = 0; i < TURNS; i++) {
            synchronized (monitor) { update(apart, 0, me); }
            lock.lock();
            update(apart, 1, me);
            lock.unlock();
        }
        for (int i = me; i < 2 * TURNS; i += 2) {
            while (flag != i) Thread.onSpinWait();
            update(apart, 2, me);
            flag = i + 1;
        }
        for (int i = me; i < 2 * TURNS; i += 2) {
            synchronized (monitor) { while (turn != i) monitor.wait(); }
            update(apart, 3, me);
            synchronized (monitor) { turn++; monitor.notifyAll(); }
        }
        for (int i = 0; i < TURNS; i++) {
            semaphores[me].acquire();
            update(apart, 4, me);
            semaphores[1 - me].release();
        }
        for (int i = 0; i < 2 * TURNS; i++) {
            if (i % 2 == me) {
                update(apart, 5, me);
                queue.put(i);
            } else {
                queue.take();
            }
        }
        barrier.await();
        for (int i = 0; i < TURNS; i++) update(together, 0, me);
        return null;
    }

    public static void main(String[] arguments) throws Exception {
        LongBuffer apart = map("apart"), together = map("together");
        var other = new FutureTask<>(() -> work(1, apart, together));
        new Thread(other).start();
        work(0, apart, together);
        other.get();
    }
}

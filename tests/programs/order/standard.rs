// Rust's primitives. `apart_*` functions never overlap, and `together_*` ones could throughout.
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{mpsc, Arc, Barrier, Condvar, Mutex, RwLock};
use std::thread;

const TURNS: usize = 6;
const UPDATES: usize = 5000;

#[repr(align(64))]
struct Line([AtomicU64; 2]);

macro_rules! work {
    ($($name:ident)*) => {$(
        #[inline(never)]
        #[no_mangle]
        fn $name(me: usize, count: usize) {
            static LINE: Line = Line([AtomicU64::new(0), AtomicU64::new(0)]);
            for _ in 0..count {
                LINE.0[me].store(LINE.0[me].load(Relaxed) + 1, Relaxed);
            }
        }
    )*};
}

work!(apart_by_mutex apart_by_condvar apart_by_channel apart_by_barrier apart_by_write_lock);
work!(together_under_mutex together_under_read_lock together_with_arc);

struct Shared {
    turn: Mutex<usize>,
    changed: Condvar,
    barrier: Barrier,
    table: RwLock<()>,
}

fn work(me: usize, shared: Arc<Shared>, to_other: mpsc::Sender<()>, to_me: mpsc::Receiver<()>) {
    for _ in 0..TURNS {
        let _guard = shared.turn.lock().unwrap();
        apart_by_mutex(me, UPDATES);
    }
    for turn in (me..2 * TURNS).step_by(2) {
        drop(shared.changed.wait_while(shared.turn.lock().unwrap(), |now| *now != turn));
        apart_by_condvar(me, UPDATES);
        *shared.turn.lock().unwrap() += 1;
        shared.changed.notify_all();
    }
    for _ in 0..TURNS {
        to_me.recv().unwrap();
        apart_by_channel(me, UPDATES);
        to_other.send(()).ok();
    }
    for turn in 0..2 * TURNS {
        apart_by_barrier(me, if turn % 2 == me { UPDATES } else { 0 });
        shared.barrier.wait();
    }
    for _ in 0..TURNS {
        let _guard = shared.table.write().unwrap();
        apart_by_write_lock(me, UPDATES);
    }
    shared.barrier.wait();
    for _ in 0..UPDATES {
        let _guard = shared.turn.lock().unwrap();
        together_under_mutex(me, 1);
    }
    shared.barrier.wait();
    for _ in 0..UPDATES {
        let _guard = shared.table.read().unwrap();
        together_under_read_lock(me, 1);
    }
    shared.barrier.wait();
    for _ in 0..UPDATES {
        let _copy = shared.clone();
        together_with_arc(me, 1);
    }
}

fn main() {
    let shared = Arc::new(Shared {
        turn: Mutex::new(0),
        changed: Condvar::new(),
        barrier: Barrier::new(2),
        table: RwLock::new(()),
    });
    let ((to_first, first), (to_second, second)) = (mpsc::channel(), mpsc::channel());
    to_first.send(()).unwrap();
    let copy = shared.clone();
    let other = thread::spawn(move || work(1, copy, to_first, second));
    work(0, shared, to_second, first);
    other.join().unwrap();
}

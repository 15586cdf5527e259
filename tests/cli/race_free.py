"""Writes race-free C programs whose coherence misses are bounded by construction.

In each phase, every worker updates its own word of one line, in a function that only that phase has.
Where the phase keeps workers apart, the line moves at most once a turn. Where it does not, and on a core
each, it moves for nearly every update.
"""

import random
from dataclasses import dataclass

# These let critical sections change places, so a counter under one is contended on one CPU too.
SWAPPING_LOCKS = ["mutex", "recursive", "trylock", "spinlock", "exchange", "test_first", "swap", "bit"]
LOCKS = SWAPPING_LOCKS + ["write_lock", "semaphore", "ticket", "sequence", "benaphore"]
HANDOVERS = (
    "flag plain_flag yielding sleeping count token letter ring locked_flag "
    "condition post futex pipe socket event fifo file"
).split()
BARRIERS = ["at_barrier", "counting_up", "without_reset"]
NO_ORDER = "nothing racy_count statistic index real_statistic reference read_lock own_lock".split()


@dataclass
class Phase:
    name: str
    body: str  # WORK(N) makes N updates
    fewest: int
    most: int


def long_sections(lock, workers, turns, updates):
    body = f"for (int i = 0; i < {turns}; i++) enter_{lock}(p, me), WORK({updates}), leave_{lock}(p, me);"
    return Phase(lock, body, 0, workers * turns)


def short_sections(lock, workers, turns, updates):
    body = f"""for (int i = 0; i < {updates}; i++) {{
        for (volatile int idle = 0; idle < 40; idle++) continue;
        enter_{lock}(p, me), WORK(1), leave_{lock}(p, me);
    }}"""
    return Phase(f"short_{lock}", body, workers * updates * 3 // 4, workers * updates)


def handovers(way, workers, turns, updates):
    body = f"""for (int turn = me; turn < {turns * workers}; turn += workers) {{
        if (turn) await_{way}(p, &p->boxes[me], turn);
        WORK({updates});
        pass_{way}(p, &p->boxes[(me + 1) % workers], turn + 1);
    }}"""
    return Phase(way, body, workers * (turns - 1), workers * turns)


def barriers(way, workers, turns, updates):
    body = f"""for (int turn = 0; turn < {turns * workers}; turn++) {{
        if (turn % workers == me) WORK({updates});
        meet_{way}(p);
    }}"""
    return Phase(way, body, workers * (turns - 1), workers * turns)


def together(way, workers, turns, updates):
    body = f"for (int i = 0; i < {turns * updates}; i++) enter_{way}(p, me), WORK(1), leave_{way}(p, me);"
    total = workers * turns * updates
    return Phase(way, body, total * 3 // 4, 2 * total)


KINDS = {
    long_sections: LOCKS,
    short_sections: SWAPPING_LOCKS,
    handovers: HANDOVERS,
    barriers: BARRIERS,
    together: NO_ORDER,
}


def every_phase(kind, workers):
    return [kind(way, workers, 6, 3000) for way in KINDS[kind]]


def random_program(seed):
    """The phases, the number of workers, whether they are processes, and the compiler's flag."""
    dice = random.Random(seed)
    workers = dice.randint(2, 4)
    choices = [(kind, way) for kind, ways in KINDS.items() for way in ways]
    phases = [
        kind(way, workers, dice.randint(2, 8), dice.randint(1000, 6000))
        for kind, way in dice.choices(choices, k=6)
    ]
    return phases, workers, dice.random() < 0.3, dice.choice(["-O0", "-O1", "-O2", "-O3", "-Os"])


def source(phases, workers, as_processes):
    functions = "".join(
        f"""
__attribute__((noipa)) static void update_{index}(volatile long *word, int count) {{
    while (count--) ++*word;
}}
#undef WORK
#define WORK(count) update_{index}(&p->words[me], count)
static void phase_{index}(struct phase *p, int me) {{
    pthread_barrier_wait(&shared->barrier);
    {phase.body}
}}
"""
        for index, phase in enumerate(phases)
    )
    calls = "".join(f"phase_{i}(&shared->phases[{i}], (intptr_t)me);\n" for i in range(len(phases)))
    return f"""#include "order/primitives.h"
{functions}
static void *work(void *me) {{ {calls} return NULL; }}
int main(void) {{ return run_workers({workers}, {len(phases)}, {int(as_processes)}, work); }}
"""


def misses_by_phase(phases, results):
    misses = {row["function"]: row["true_sharing"] + row["false_sharing"] for row in results["functions"]}
    return [misses[f"update_{index}"] for index in range(len(phases))]


def out_of_bounds(phases, results):
    return {
        phase.name: (phase.fewest, misses, phase.most)
        for phase, misses in zip(phases, misses_by_phase(phases, results))
        if not phase.fewest <= misses <= phase.most
    }

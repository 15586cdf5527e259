"""The programs that comparisons run, and their inputs."""

import random
from pathlib import Path

from measure import BENCH, Command, build, run

QUERIES = """
    CREATE TABLE sale(item, price, note);
    INSERT INTO sale SELECT value * 613 % 5000, value * 31 % 997, hex(value * value)
        FROM generate_series(1, {});
    CREATE INDEX by_note ON sale(note);
    SELECT item, sum(price) AS total, max(note) FROM sale GROUP BY item ORDER BY total DESC, item LIMIT 3;
"""
WORD_PAIRS = """
import collections, sys
words = open(sys.argv[1]).read().split()
pairs = collections.Counter((one[:2], other[:1]) for one, other in zip(words, words[1:]))
print(sorted(pairs.items(), key=lambda pair: (-pair[1], pair[0]))[:3])
"""
TREES = """
local function tree(depth) return depth > 0 and {tree(depth - 1), tree(depth - 1)} or {} end
local function size(node) return node[1] and 1 + size(node[1]) + size(node[2]) or 1 end
local total = 0
for _ = 1, 200 do total = total + size(tree(13)) end
print(total)
"""
RECORDS = """
const sales = Array.from({length: 20000}, (_, i) => ({item: `item ${i * 613 % 500}`, price: i * 31 % 997}));
let total = 0;
for (let round = 0; round < 15; round++) {
    const sums = new Map();
    for (const {item, price} of JSON.parse(JSON.stringify(sales)).sort((a, b) => a.price - b.price))
        sums.set(item, (sums.get(item) ?? 0) + price);
    total += Math.max(...sums.values());
}
console.log(total);
"""
TEMPLATES = """
#include <algorithm>
#include <map>
#include <string>
#include <vector>
std::map<std::string, int> rank(std::vector<std::string> names) {
    std::sort(names.begin(), names.end());
    std::map<std::string, int> ranks;
    for (auto &name : names) ranks.emplace(name, ranks.size());
    return ranks;
}
"""
STEADY_QUERY = """
    SELECT count(DISTINCT value * 613 % 5000), max(hex(value * value)) FROM generate_series(1, {});
"""
FUNCTION = """
    .type f{0}, @function
f{0}:
    .cfi_startproc
    lea cells+{1}(%rip), %rsi
    mov $4, %ecx
1:  mov (%rsi,%rcx,8), %rax
    add ${0}, %rax
    test $2, %al
    jz 2f
    mov %rax, -8(%rsi,%rcx,8)
2:  dec %ecx
    jnz 1b
    and $0x7f8, %eax
    addq $1, (%rsi,%rax)
    ret
    .cfi_endproc
    .size f{0}, . - f{0}
"""
MAIN = """
    .globl main
main:
    lea functions(%rip), %rdi
1:  call *(%rdi)
    add $8, %rdi
    mov (%rdi), %rax
    test %rax, %rax
    jnz 1b
    ret
    .lcomm cells, 8192
    .section .note.GNU-stack, ""
    .data
functions:
"""


def write_inputs() -> None:
    dice = random.Random(3)
    vocabulary = ["".join(dice.choices("aeioutnsrhldcmpg", k=dice.randint(2, 10))) for _ in range(10_000)]
    words = [vocabulary[int(len(vocabulary) ** dice.random()) - 1] for _ in range(800_000)]
    text = "".join(" ".join(words[start : start + 12]) + "\n" for start in range(0, len(words), 12))
    Path("large.txt").write_text(text)
    Path("small.txt").write_text(text[: len(text) // 20])
    Path("line.c").write_text("long square(long x) { return x * x; }\n")
    Path("templates.cpp").write_text(TEMPLATES)


def compiler(name: str) -> str:
    return run(["gcc", f"-print-prog-name={name}"]).stdout.decode().strip()


def long_runs(small: bool = False) -> dict[str, Command]:
    """Up to a second each natively, or a twentieth of that."""
    text = "small.txt" if small else "large.txt"
    return {
        "gzip": ["gzip", "-c", text],
        "sqlite": ["sqlite3", ":memory:", QUERIES.format(15_000 if small else 300_000)],
        "python": ["/usr/bin/python3", "-c", WORD_PAIRS, text],
        "xz -T2": ["xz", "-T2", "-3", "--block-size=1MiB", "-c", text],
    }


def other_kinds() -> dict[str, Command]:
    """Three JITs, a C++ compiler, a floating-point kernel, a lock-heavy server and bare contention."""
    javac = ["javac", "-d", ".", str(BENCH / "programs" / "Routes.java")]
    run(javac)
    preprocessed = run(["g++", "-E", "templates.cpp"]).stdout
    Path("templates.ii").write_bytes(preprocessed)
    return {
        "java": ["java", "-cp", ".", "Routes"],
        "javac": javac,  # a short life, spent in the interpreter and in compiling
        "node": ["node", "-e", RECORDS],
        "luajit": ["luajit", "-e", TREES],
        "cc1plus": [compiler("cc1plus"), "-quiet", "-fpreprocessed", "-O2", "templates.ii", "-o", "-"],
        "stencil": build("stencil", "-O3"),
        "server": build("server"),
        "locks": build("locks"),
    }


def short_runs() -> dict[str, Command]:
    """Large programs that do next to nothing."""
    return {
        "python": ["/usr/bin/python3", "-c", ""],
        "clang": ["clang", "--version"],
        "cc1": [compiler("cc1"), "-quiet", "-nostdinc", "-O2", "line.c", "-o", "-"],
    }


def steady_queries(rows: int) -> Command:
    """It allocates all the time, and its memory does not grow with the rows."""
    return ["sqlite3", ":memory:", STEADY_QUERY.format(rows)]


def many_functions(count: int) -> Command:
    """A program that calls each of its functions once."""
    functions = "".join(FUNCTION.format(number, number % 512 * 8) for number in range(count))
    table = "".join(f"    .quad f{number}\n" for number in range(count))
    Path("functions.s").write_text(f"{functions}{MAIN}{table}    .quad 0\n")
    run(["gcc", "functions.s", "-o", f"functions{count}"])
    return [f"./functions{count}"]

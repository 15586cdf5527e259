"""Generates random assembly together with a twin that lists its own accesses, so that the CPU is the judge.

Addresses stay inside a huge sparse arena because each register is followed as a bound: it is an offset
no larger than that, a pointer no further than that from the arena's middle, or unknown.
"""

import random
from dataclasses import dataclass

NAMES = {
    **{f"r{x}x": {8: f"r{x}x", 4: f"e{x}x", 2: f"{x}x", 1: f"{x}l"} for x in "abcd"},
    **{f"r{x}": {8: f"r{x}", 4: f"e{x}", 2: x, 1: f"{x}l"} for x in ("si", "di", "bp")},
    **{f"r{n}": {8: f"r{n}", 4: f"r{n}d", 2: f"r{n}w", 1: f"r{n}b"} for n in range(8, 16)},
}
SUFFIX = {1: "b", 2: "w", 4: "l", 8: "q"}
CONDITIONS = "o no b ae e ne be a s ns p np l ge le g".split()
REACH = 1 << 37  # half the arena of programs/record/random_code.c, less the stack

# Before an access, the twin notes its site, kind and size, and address. It changes no register or flag.
PRELUDE = r"""
.macro note site, kind, size, operand:vararg
    mov %rax, spill(%rip); lea \operand, %rax; mov %rbx, spill + 8(%rip); mov notes_end(%rip), %rbx
    mov %rax, (%rbx); movl $\site - plain, 8(%rbx); movw $\kind, 12(%rbx); movw $\size, 14(%rbx)
    lea 16(%rbx), %rbx; mov %rbx, notes_end(%rip); mov spill(%rip), %rax; mov spill + 8(%rip), %rbx
.endm
.section .note.GNU-stack, "", @progbits
.lcomm spill, 16
.text
"""


@dataclass(frozen=True)
class Bound:
    pointer: bool
    limit: int


def name(register, size=8):
    return "%" + NAMES[register][size]


class Generator:
    def __init__(self, seed):
        self.dice = random.Random(seed)
        self.lines = []  # (text, accesses), where an access is (kind, size, operand); `@` ends each label
        self.functions = []
        self.known = {}
        self.reserved = set()  # registers that an enclosing loop relies on
        self.flags_defined = False
        self.labels = 0

    def emit(self, text, *accesses):
        self.lines.append((text, accesses))

    def label(self):
        self.labels += 1
        return f".L{self.labels}@"

    def any_register(self):
        return self.dice.choice([*NAMES, "rax", "rcx", "r11", "r11"])

    def writable(self, *avoiding):
        while (register := self.any_register()) in self.reserved or register in avoiding:
            pass
        return register

    def set(self, register, pointer=False, limit=None):
        self.known.pop(register, None)
        if limit is not None and limit <= REACH // 32:
            self.known[register] = Bound(pointer, limit)

    def holding(self, pointer, *avoiding):
        """A register that holds a pointer or an offset, made now if need be."""
        fitting = [r for r, bound in self.known.items() if bound.pointer == pointer and r not in avoiding]
        if fitting and self.dice.random() < 0.9:
            return self.dice.choice(fitting[-4:])
        register = self.writable(*avoiding)
        if pointer:
            self.emit(f"mov middle(%rip), {name(register)}")
            self.set(register, True, 0)
        else:
            self.narrow(register)
        return register

    def constant(self):
        return self.dice.choice([0, 1, -1, 8, 127, -128, 4096, self.dice.randint(-30000, 30000)])

    def operand(self):
        base = self.holding(True)
        if self.dice.random() < 0.5:
            return f"{self.constant()}({name(base)})"
        index = self.holding(False, base)
        return f"{self.constant()}({name(base)}, {name(index)}, {self.dice.choice([1, 2, 4, 8])})"

    def wrote(self, register, size):
        """Account for an arbitrary result of that size."""
        old = self.known.get(register)
        if size <= 2 and old:
            self.set(register, old.pointer, old.limit + 65536)
        else:
            self.set(register, False, 1 << 32 if size == 4 else None)

    def narrow(self, target=None):
        target, source = target or self.writable(), self.any_register()
        q, d = name(target), name(target, 4)
        self.emit(
            self.dice.choice(
                [
                    f"movzbl {name(source, 1)}, {d}",
                    f"movzwl {name(source, 2)}, {d}",
                    f"mov {name(source, 4)}, {d}",
                    f"movsbq {name(source, 1)}, {q}",
                    f"movswq {name(source, 2)}, {q}",
                    f"movslq {name(source, 4)}, {q}",
                    f"movswl {name(source, 2)}, {d}",
                    f"and $0xff8, {q}",
                    f"shr $40, {q}",
                    f"sar $45, {q}",
                    f"xor {d}, {d}",
                    f"sub {q}, {q}",
                    f"mov ${self.constant()}, {q}",
                    f"mov ${self.constant()}, {d}",
                ]
            )
        )
        self.flags_defined &= self.lines[-1][0].startswith("mov")
        self.set(target, False, 1 << 32)

    def arithmetic(self):
        """Anything at any width; it leaves a usable offset only at 32 bits."""
        size, target = self.dice.choice([1, 2, 4, 4, 4, 8]), self.writable()
        source = self.dice.choice([name(self.any_register(), size), f"${self.dice.randint(-128, 127)}"])
        t, wide = name(target, size), name(self.any_register(), max(size, 2))
        sum_ = f"{self.constant()}({name(self.any_register())}, {name(self.any_register())}, 4)"
        count = self.dice.choice([0, 1, 3, 7, 31, 32, 33, 63])
        choices = [f"{op} {source}, {t}" for op in ("add", "sub", "and", "or", "xor", "mov")]
        choices += [f"{op} {t}" for op in ("inc", "dec", "neg", "not")]
        choices += [f"{op} ${count}, {t}" for op in ("shl", "shr", "sar", "rol")] + [f"shl %cl, {t}"]
        if size > 1:
            choices += [f"imul {wide}, {t}", f"imul ${self.constant()}, {wide}, {t}", f"lea {sum_}, {t}"]
        if self.flags_defined:
            choices += [f"adc {source}, {t}", f"sbb {source}, {t}"]
            condition = self.dice.choice(CONDITIONS)
            choices += 3 * [f"set{condition} {t}" if size == 1 else f"cmov{condition} {wide}, {t}"]
        text = self.dice.choice(choices)
        self.emit(text)
        if not text.startswith(("mov", "not", "lea", "set", "cmov", "inc", "dec")):
            self.flags_defined = text.startswith(("add", "sub", "neg", "adc", "sbb"))
        self.wrote(target, size)

    def move_pointer(self):
        base = self.holding(True)
        offset = self.holding(False, base)
        target, step = self.writable(offset), self.constant()
        b, o, t = name(base), name(offset), name(target)
        limit = self.known[base].limit + self.known[offset].limit + 65536
        self.emit(
            self.dice.choice(
                [
                    f"lea {step}({b}, {o}), {t}",
                    f"lea {step}({b}), {t}",
                    f"mov {b}, {t}; add {o}, {t}",
                    f"mov {b}, {t}; sub {o}, {t}",
                    f"mov {b}, {t}; and $-64, {t}",
                    f"mov {b}, {t}; sub ${step}, {t}",
                    f"mov {b}, {t}; or $7, {t}; inc {t}",
                    f"mov {b}, {t}; shr $4, {t}; shl $4, {t}",
                ]
            )
        )
        self.flags_defined &= self.lines[-1][0].startswith("lea")
        self.set(target, True, limit)

    def exchange(self):
        one, other = self.writable(), self.writable()
        self.emit(f"xchg {name(one)}, {name(other)}")
        swapped = {one: other, other: one}
        self.known = {swapped.get(register, register): bound for register, bound in self.known.items()}

    def load(self):
        operand, size, target = self.operand(), self.dice.choice([1, 2, 4, 8]), self.writable()
        operation = self.dice.choice(["mov", "mov", "add", "xor"])
        self.emit(f"{operation} {operand}, {name(target, size)}", ("r", size, operand))
        self.flags_defined &= operation != "xor"
        self.wrote(target, size)

    def store(self):
        operand, size = self.operand(), self.dice.choice([1, 2, 4, 8, 16])
        text = "movups %xmm1" if size == 16 else f"mov {name(self.any_register(), size)}"
        self.emit(f"{text}, {operand}", ("w", size, operand))

    def update(self):
        operand, register = self.operand(), self.writable()
        text, size = self.dice.choice([("lock xadd", 1), ("xchg", 1), ("add", 4), ("sub", 8), ("xadd", 4)])
        self.emit(f"{text} {name(register, size)}, {operand}", ("r", size, operand), ("w", size, operand))
        if "x" in text:
            self.wrote(register, size)

    def compare(self):
        size = self.dice.choice([1, 4, 8])
        self.emit(f"cmp {name(self.any_register(), size)}, {name(self.any_register(), size)}")
        self.flags_defined = True

    def probe(self):
        """A fault whose handler folds the registers into a checksum; at address 1, the flags too."""
        self.emit(f"movb $0, {int(self.flags_defined)}")
        if self.flags_defined:  # only flags that are read again have to be right
            self.emit("jo 1f; 1: jbe 1f; 1: js 1f; 1: jp 1f; 1:")

    def system_call(self):
        if not self.reserved & {"rax", "rcx", "r11"} and self.dice.random() < 0.3:
            self.emit("mov $9999, %eax; syscall; mov $1, %ecx; mov $2, %r11d")
            for register in ("rax", "rcx", "r11"):
                self.set(register, False, 64)

    def pushed(self, depth):
        source = self.any_register()
        saved = self.known.get(source)
        self.emit(f"push {name(source)}", ("w", 8, "-8(%rsp)"))
        self.sequence(depth)
        target = self.writable()
        self.emit(f"pop {name(target)}", ("r", 8, "(%rsp)"))
        self.set(target, *([saved.pointer, saved.limit] if saved else []))

    def branch(self, depth):
        if not self.flags_defined:
            self.compare()
        otherwise, end, before = self.label(), self.label(), dict(self.known)
        self.emit(f"j{self.dice.choice(CONDITIONS)} {otherwise}")
        self.sequence(depth)
        taken, flags_defined = self.known, self.flags_defined
        self.known, self.flags_defined = before, True
        if self.dice.random() < 0.5:
            self.emit(f"jmp {end}; {otherwise}:")
            self.sequence(depth)
            self.emit(f"{end}:")
        else:
            self.emit(f"{otherwise}:")
        self.flags_defined &= flags_defined
        self.known = {
            register: Bound(bound.pointer, max(bound.limit, taken[register].limit))
            for register, bound in self.known.items()
            if register in taken and taken[register].pointer == bound.pointer
        }

    def loop(self, depth):
        cursor = self.writable()
        counter, head, outer = self.writable(cursor), self.label(), set(self.reserved)
        self.emit(
            f"mov middle(%rip), {name(cursor)}; mov ${self.dice.randint(1, 5)}, {name(counter)}; {head}:"
        )
        self.set(cursor, True, 1 << 20)
        self.set(counter, False, 5)
        self.reserved |= {cursor, counter, self.any_register()}
        self.known = {register: bound for register, bound in self.known.items() if register in self.reserved}
        self.flags_defined = False
        self.sequence(depth)
        self.emit(f"add ${self.constant()}, {name(cursor)}; dec {name(counter)}; jnz {head}")
        self.reserved, self.flags_defined = outer, True

    def call(self, depth):
        function, pointer = f"function{self.label()[2:]}", self.label()
        self.emit(f"call {self.dice.choice([function, f'*{pointer}(%rip)'])}", ("w", 8, "-8(%rsp)"))
        caller, self.lines = self.lines, []
        self.emit(f".data; {pointer}: .quad {function}; .text; .type {function}, %function; {function}:")
        self.sequence(depth)
        self.emit("ret", ("r", 8, "(%rsp)"))
        self.emit(f".size {function}, . - {function}")
        self.functions += self.lines
        self.lines = caller

    def indirect_jump(self):
        target, pointer = self.label(), self.label()
        self.emit(f"jmp *{pointer}(%rip); .data; {pointer}: .quad {target}; .text; {target}:")

    def sequence(self, depth, length=None):
        simple = {
            self.arithmetic: 30,
            self.narrow: 6,
            self.move_pointer: 10,
            self.exchange: 2,
            self.load: 12,
            self.store: 12,
            self.update: 3,
            self.compare: 4,
            self.probe: 1,
            self.system_call: 1,
            self.indirect_jump: 1,
        }
        for _ in range(length or self.dice.randint(1, 14)):
            if depth < 3 and self.dice.random() < 0.12:
                self.dice.choice([self.branch, self.branch, self.loop, self.call, self.pushed])(depth + 1)
            else:
                self.dice.choices(list(simple), list(simple.values()))[0]()


def render(lines, noting):
    for number, (text, accesses) in enumerate(lines):
        if noting:
            yield from (f"note .Lsite{number}, {ord(kind)}, {size}, {at}" for kind, size, at in accesses)
        yield ("" if noting else f".Lsite{number}: ") + text.replace("@", "_twin" if noting else "")


def generate(seed, length=400):
    """Assembly that defines `plain` and `twin`, which take and leave all registers in `registers`."""
    generator = Generator(seed)
    slots = [(name(register), f"registers + {8 * n}(%rip)") for n, register in enumerate(NAMES)]
    generator.emit("; ".join(f"mov {slot}, {register}" for register, slot in slots) + "; pxor %xmm1, %xmm1")
    generator.sequence(0, length)
    generator.emit("; ".join(f"mov {register}, {slot}" for register, slot in slots) + "; jmp leave_arena")
    lines = generator.lines + generator.functions
    parts = [PRELUDE, ".globl plain, twin; plain:", *render(lines, False), "twin:", *render(lines, True)]
    return "\n".join(parts) + "\n"

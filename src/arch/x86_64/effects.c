/* Sorts mnemonics by their effect. A mnemonic counts without the "v" of its VEX and EVEX forms. */
#include "arch/x86_64/decoded.h"

#include <fnmatch.h>
#include <stdatomic.h>
#include <stdio.h>

/* The first that matches holds. */
static const struct {
    enum effect effect;
    const char *patterns;
} classes[] = {
    {EFFECT_NONE, "nop|endbr64|pause"},
    {EFFECT_MOVE, "mov|movzx|lea|mov[dq]|mov[au]p[sd]|movdq[au]*|movnt*|movs[sd]|lddqu|kmov?"},
    {EFFECT_SIGN_EXTEND, "movsx*|cbw|cwde|cdqe"},
    {EFFECT_SELECT, "cmov*"},
    {EFFECT_ADD, "add|inc"},
    {EFFECT_SUBTRACT, "sub|dec"},
    {EFFECT_ADD_WITH_CARRY, "adc|sbb|ad[co]x"},
    {EFFECT_NEGATE, "neg"},
    {EFFECT_MULTIPLY, "mul|imul|mulx"},
    {EFFECT_DIVIDE, "div|idiv"},
    {EFFECT_NOT, "not|knot?"},
    {EFFECT_AND_NOT, "andn|andnp[sd]|pandn*|kandn?"},
    {EFFECT_AND, "and|andp[sd]|pand*|kand?"},
    {EFFECT_OR, "or|orp[sd]|por*|kor?"},
    {EFFECT_XOR, "xor|xorp[sd]|pxor*|kxor?"},
    {EFFECT_SHIFT_LEFT, "shl|shlx"},
    {EFFECT_SHIFT_RIGHT, "shr|shrx"},
    {EFFECT_SHIFT_SIGNED, "sar|sarx"},
    {EFFECT_ROTATE, "ro[lr]|rorx"},
    {EFFECT_SET_BIT, "bts"},
    {EFFECT_CLEAR_BIT, "btr"},
    {EFFECT_SCAN_BITS, "bs[fr]|[lt]zcnt"},
    {EFFECT_COMPARE, "cmp"},
    {EFFECT_TEST, "test"},
    {EFFECT_REAL_ADD, "adds[sd]"},
    {EFFECT_SHUFFLE, "bswap|movbe|mov[hl]*p[sd]|mov*dup|*shuf[!b]*|*unpck*|palignr|*broadcast*|*insert*|*"
                     "extract*|pinsr?|pextr?|pmovzx*|ps[lr]ldq|perm2*"},
    {EFFECT_LANEWISE, "@(add|sub|mul|div|min|max|sqrt|cmp|round)p[sd]|p@(add|sub|mul|min|max|avg|abs|cmpeq|"
                      "cmpgt|sll|srl|sra)*|f?(n)m@(add|sub)*p[sd]"},
    {EFFECT_EXCHANGE, "xchg"},
    {EFFECT_FETCH_ADD, "xadd"},
    {EFFECT_COMPARE_EXCHANGE, "cmpxchg"},
    {EFFECT_PUSH, "push*"},
    {EFFECT_POP, "pop|popf*"},
    {EFFECT_POP_FRAME, "leave"},
    {EFFECT_READ_CLOCK, "rdtsc*"},
};

bool mnemonic_matches(ZydisMnemonic mnemonic, const char *patterns) {
    const char *name = ZydisMnemonicGetString(mnemonic);
    char pattern[512];
    snprintf(pattern, sizeof pattern, "@(%s)", patterns);
    return fnmatch(pattern, name + (*name == 'v'), FNM_EXTMATCH) == 0;
}

static enum effect classify(ZydisMnemonic mnemonic) {
    for (size_t i = 0; i < sizeof classes / sizeof *classes; i++)
        if (mnemonic_matches(mnemonic, classes[i].patterns))
            return classes[i].effect;
    return EFFECT_OPAQUE;
}

enum effect effect_of(ZydisMnemonic mnemonic) {
    static _Atomic uint8_t known[ZYDIS_MNEMONIC_MAX_VALUE + 1]; /* each is one more than its effect, or 0 */
    unsigned effect = atomic_load_explicit(&known[mnemonic], memory_order_relaxed);
    if (!effect)
        known[mnemonic] = (uint8_t)(effect = classify(mnemonic) + 1);
    return effect - 1;
}

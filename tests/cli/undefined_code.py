"""Random instruction sequences for tests/programs/check/fillings.c, which knows the layout of their state."""

import random
import re

GENERAL = {
    "q": ["rax", "rcx", "rdx", "rbx", "r11"],
    "d": ["eax", "ecx", "edx", "ebx", "r11d"],
    "w": ["ax", "cx", "dx", "bx", "r11w"],
    "b": ["al", "cl", "dl", "bl"],
    "h": ["al", "ah", "ch", "dh", "bl"],
}
POINTERS = {"b": "byte", "h": "byte", "w": "word", "d": "dword", "q": "qword", "x": "xmmword", "y": "ymmword"}
CONDITIONS = "o b z be s p l le".split()
MEMORY, FLAGS, VECTORS = 64, 48, 192

# In an operand, r is a register, m memory, and e either; then comes a size, or s for the instruction's own.
# i is a byte, and c a small count. A line gives some mnemonics, and the forms that they have.
INTEGER = """
add sub adc sbb and or xor cmp: rs,es | ms,rs | es,i | rh,eh
test xchg xadd: es,rs | eb,rb
mov: rs,es | ms,rs | es,i | rh,rh
inc dec neg not mul imul: es | eb
imul: rs,es | rs,es,i
shl shr sar rol ror rcl rcr: es,c | es,cl | es,1 | eh,1 | eb,c
shld shrd: ed,rd,c | eq,rq,c | rq,rq,cl
movzx movsx: rs,eb | rd,ew | rq,ew | rd,rh
movsxd: rq,ed
lea: rs,[rq+rq*4+i] | rs,[rq+rq] | rs,[rq+i] | rq,[rd+rd*8] | rq,[rq*2+i]
cbw cwde cdqe cwd cdq cqo cmc stc lahf sahf:
bt bts btr btc: rs,rs | es,c
bsf bsr popcnt: rs,es
bswap: rd | rq
cmovz cmovbe cmovl cmovg cmovs cmovnc: rs,es
setz setbe setl setg seto setc: eb
"""
BITS = """
tzcnt lzcnt: rs,es
andn pdep pext mulx: rq,rq,eq | rd,rd,ed
shlx shrx sarx bzhi bextr: rq,eq,rq | rd,ed,rd
blsr blsi blsmsk: rq,eq | rd,ed
rorx: rq,eq,c
movbe: rs,ms | ms,rs
adcx adox: rq,eq
crc32: rd,ed
"""
LANES = """
pand pandn por pxor andps orpd xorps andnpd paddb paddw paddd paddq psubb psubw psubd psubq paddsb paddusw
psubusb psubsw pmullw pmulld pmulhw pmulhuw pmulhrsw pmuludq pmuldq pmaddwd pmaddubsw psadbw pavgb pavgw
pminub pminuw pminud pminsb pminsd pmaxub pmaxsw pmaxud pcmpeqb pcmpeqw pcmpeqd pcmpeqq pcmpgtb pcmpgtw
pcmpgtd pcmpgtq psignb psignd packsswb packuswb packssdw packusdw phaddw phaddd phsubsw haddps hsubpd
punpcklbw punpckhwd punpckldq punpckhqdq unpcklps unpckhpd pshufb addps subpd mulps divpd minps maxpd
addsubps cmpltps cmpeqpd
""".replace("\n", " ")
UNARY = "pabsb pabsw pabsd sqrtps sqrtpd rcpps cvtdq2ps cvttps2dq movshdup movsldup ptest"
WIDENING = "pmovzxbw pmovsxbw pmovzxwd pmovsxdq cvtps2pd cvtdq2pd"


def with_vex(names):
    return " ".join("v" + name for name in names.split())


SSE = f"""
{LANES} {UNARY} aesenc aesimc phminposuw cvtpd2ps cvttpd2dq pblendvb blendvps blendvpd: rx,ex
{WIDENING} movddup: rx,rx | rx,mq
movups movdqa movapd: rx,ex | mx,rx
movd: rx,ed | ed,rx
movq: rx,eq | eq,rx | rx,rx
movss: rx,rx | rx,md | md,rx
movsd: rx,rx | rx,mq | mq,rx
movhps movlpd: rx,mq | mq,rx
movhlps movlhps: rx,rx
addss minss sqrtss cvtss2sd ucomiss cmpltss rsqrtss: rx,rx | rx,md
subsd divsd sqrtsd cvtsd2ss comisd cmpeqsd: rx,rx | rx,mq
cvtsi2sd cvtsi2ss: rx,ed | rx,eq
cvttsd2si cvtss2si movmskps movmskpd pmovmskb: rd,rx
pshufd pshuflw pshufhw shufps shufpd palignr pblendw blendps roundps dpps mpsadbw pclmulqdq: rx,ex,c
pcmpistri pcmpestri pcmpistrm: rx,ex,c
insertps roundsd: rx,rx,c
psllw psrld psrlq psraw psrad: rx,c | rx,ex
pslldq psrldq: rx,c
pinsrb pinsrw pinsrd: rx,rd,c
pinsrq: rx,eq,c
pextrb pextrw pextrd extractps: rd,rx,c
pextrb: mb,rx,c
"""
AVX = f"""
{with_vex(LANES)} vpsllvd vpsrlvq vpsravd vpermilps vpermilpd vfmadd132ps vfnmsub231pd: rx,rx,ex | ry,ry,ey
{with_vex(UNARY)} vtestps vtestpd: rx,ex | ry,ey
{with_vex(WIDENING)} vcvtph2ps vpbroadcastb vpbroadcastd vbroadcastsd: ry,rx
vmovdqu vmovaps: rx,ex | ry,ey | my,ry
vmovd: rx,ed | ed,rx
vmovss vmovsd vaddss vmulsd vsqrtsd vcvtsd2ss vcvtss2sd vfmadd213sd vfmsub231ss vmovhlps: rx,rx,rx
vcvtsi2sd: rx,rx,eq
vmovhps: rx,rx,mq
vcvtpd2ps vcvtpd2dq: rx,ey
vcvtps2ph vextracti128: ex,ry,c
vinserti128: ry,ry,ex,c
vbroadcastss: ry,md
vbroadcasti128: ry,mx
vpermq vpermilps vpshufd: ry,ey,i
vperm2i128 vpalignr vpblendd vshufpd: ry,ry,ey,i
vpermd vpermps: ry,ry,ey
vpblendvb vblendvps vblendvpd: ry,ry,ey,ry
vpslld vpsrlq vpsraw: ry,ry,c | ry,ry,ex
vpmovmskb vmovmskpd: rd,ry
vpmaskmovd vmaskmovpd: ry,ry,my
vzeroupper vzeroall:
"""
AVX_512 = """
vpaddb vpandd vpminuw vpshufb vpermt2d vpblendmb vpackuswb vaddps vfmadd231pd: ry{k},ry,ey | rx{z},rx,ex
vpermd: ry{k},ry,ey
vpternlogd valignd: ry{k},ry,ey,i | ry,ry,ry,i
vmovdqu8 vmovdqu32 vpexpandd: ry{k},ey | ry{z},ey
vpcompressd: ry{k},ry
vaddsd: rx{k},rx,rx
vpcmpeqb vpcmpltud vptestnmb: rk,ry,ey | rk{k},rx,ex
vpmovb2m: rk,ry
vpmovm2d: ry,rk
kandd kxnorw korq kunpckwd: rk,rk,rk
knotb kortestd ktestw: rk,rk
kshiftld: rk,rk,c
kmovd: rd,rk | rk,rd
"""
# These leave the stacks as they find them.
WHOLE = [
    "push {eq}; pop {eq}",
    "sub rsp,40; mov [rsp+8],{rq}; movups [rsp+16],{rx}; mov {rd},[rsp+10]; movups {rx},[rsp+16]; add rsp,40",
    "fld {md}; fld {mq}; fxch; faddp; fstp {mq}",
    "fild {md}; fld1; fld st(1); fucomip st,st(1); fstp st(0); fistp {md}",
    "fld {mq}; fldz; fcompp; fnstsw ax; and eax,0x4500",
    "movq mm0,{mq}; movq mm1,{rq}; pand mm0,mm1; paddw mm0,{mq}; movq {rq},mm0; emms",
    "lea rsi,[rdi+3]; lea rdi,[rdi+5]; mov ecx,11; rep movsw; lea rdi,[rdi-27]",
    "mov eax,0x80ff0080; movd xmm1,eax; maskmovdqu xmm0,xmm1",
    "mov rax,-1; vmovq xmm1,rax; vpmaskmovd {my},ymm1,ymm2",
    "mov eax,0x01050003; vmovd xmm1,eax; vpmovzxbd ymm1,xmm1; vpgatherdd ymm0,[rdi+ymm1*4],ymm2",
    "mov ecx,3; rep stosd; lea rdi,[rdi-12]",
    "lea rsi,[rdi+9]; lodsw; movsq; lea rdi,[rdi-8]",
]


def forms(table):
    for line in table.strip().splitlines():
        names, _, operands = line.partition(":")
        yield [(name, form.strip()) for name in names.split() for form in operands.split("|")]


def operand(chance, kind, size):
    if kind == "e":
        kind = chance.choice("rrm")
    if kind == "m":
        step = {"x": 16, "y": 32}.get(size, 1)
        return f"{POINTERS[size]} ptr [rdi+{chance.randrange(0, 33, step)}]"
    if size in "xyk":
        return f"k{chance.randint(1, 2)}" if size == "k" else f"{size}mm{chance.randrange(4)}"
    return chance.choice(GENERAL[size])


def instruction(chance, name, form):
    size = chance.choice("qqddw")
    text = re.sub(r"\b([rme])([sqdwbhxyk])\b", lambda m: operand(chance, m[1], m[2].replace("s", size)), form)
    text = re.sub(r"\bi\b", lambda _: str(chance.randrange(128)), text)
    text = re.sub(r"\bc\b", lambda _: str(chance.randrange(8) * chance.choice([1, 1, 2])), text)
    if re.search(r"\b[acd]h\b", text):
        text = text.replace("r11d", "ebx")
    return f"{name} " + text.replace("{k}", "{k1}").replace("{z}", "{k2}{z}")


def function(number, body, has_masks):
    registers = list(enumerate(GENERAL["q"]))
    lines = [f"sequence_{number}:", "push rbx"]
    lines += [f"mov {name},[rdi+{8 * i}]" for i, name in registers]
    lines += [f"vmovdqu ymm{i},[rdi+{VECTORS + 32 * i}]" for i in range(4)]
    lines += [f"kmovd k{i + 1},[rdi+{56 + 4 * i}]" for i in range(2 * has_masks)]
    lines += [f"add rdi,{MEMORY}", "cmp rax,rdx", body]
    lines += [f"set{name} [rdi+{FLAGS - MEMORY + i}]" for i, name in enumerate(CONDITIONS)]
    lines += [f"mov [rdi+{8 * i - MEMORY}],{name}" for i, name in registers]
    lines += [f"vmovdqu [rdi+{VECTORS - MEMORY + 32 * i}],ymm{i}" for i in range(4)]
    lines += [f"kmovd [rdi+{56 - MEMORY + 4 * i}],k{i + 1}" for i in range(2 * has_masks)]
    return "\n".join([*lines, "pop rbx", "ret"])


def generate(seed, has_masks):
    """Every form once alone, and then mixtures."""
    chance = random.Random(seed)
    groups = [group for table in [INTEGER, BITS, SSE, AVX] + [AVX_512] * has_masks for group in forms(table)]
    bodies = [instruction(chance, *form) for group in groups for form in group]
    bodies += [re.sub(r"\{(.)(.)\}", lambda m: operand(chance, m[1], m[2]), text) for text in WHOLE * 3]
    for _ in range(300):
        bodies.append("; ".join(instruction(chance, *chance.choice(chance.choice(groups))) for _ in range(4)))
    lines = [".intel_syntax noprefix", ".globl code_start, code_end, sequences", "code_start:"]
    lines += [function(number, body, has_masks) for number, body in enumerate(bodies)]
    lines += ["code_end:", ".skip 4 << 20"]  # an image's room follows the size of the code
    lines += [".data"] + [f'text_{number}: .asciz "{body}"' for number, body in enumerate(bodies)]
    lines += [".p2align 3", "sequences:"] + [f".quad sequence_{i}, text_{i}" for i in range(len(bodies))]
    return "\n".join([*lines, ".quad 0, 0", '.section .note.GNU-stack, "", @progbits', ""])

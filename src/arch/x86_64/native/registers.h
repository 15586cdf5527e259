/* The general registers, in encoding order. Traces and the IR number them so too. */
#pragma once

enum { RAX, RCX, RDX, RBX, RSP, RBP, RSI, RDI, R8, R9, R10, R11, R12, R13, R14, R15, GENERAL_REGISTERS };

/* What the engine knows of the processor that it is built for. */
#pragma once

#include "arch/x86_64/registers.h"

enum {
    ELF_MACHINE = 62,
    STACK_POINTER = RSP,
    FRAME_POINTER = RBP,
    CURSOR_REGISTER = R11, /* translated code keeps the log's cursor there, and the program's value aside */
};

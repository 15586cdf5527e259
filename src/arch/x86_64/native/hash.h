#pragma once

#include <xxh_x86dispatch.h> /* makes XXH3_64bits() use the widest vectors that the processor has */

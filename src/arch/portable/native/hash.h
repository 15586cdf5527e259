/* xxHash, at its fastest on this architecture. */
#pragma once

#include <xxhash.h>

#pragma once

#include "ir/architecture.h"

extern const struct architecture x86_64_architecture;

/* cmocka, after the headers that it needs. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

/* The name belongs to base/error.h; use fail_msg. */
#undef fail
#undef fail_msg
#define fail_msg(format, ...) (print_error("ERROR: " format "\n", ##__VA_ARGS__), _fail(__FILE__, __LINE__))
